/* Puts the plug-in between the host and its own CPU backend. Start reading here.
 *
 * The host is a program that uses ggml, such as llama.cpp. The plug-in adds no device to it. It
 * replaces a few function pointers of the CPU's, and so gets to see each graph before it is
 * computed:
 *
 *     once        entry.c, loader_*.c   the host loads the plug-in
 *                 host.c                finds ggml's functions, and checks the layout of a tensor
 *                 hooks.c               finds the function pointers to replace
 *                 proof.c               tries a small graph with and without the plug-in
 *                 wrap.c                replaces the pointers
 *     each graph  plan.c, fuse.c        choose the nodes to take, and make actions of them
 *                 backend.c             swaps those nodes for ours, and lets the host compute
 *     each action runner.c, team.c      call the library, on the host's threads */
#pragma once

#include "bindings/ggml/host.h"

/* Calls the host's ggml_backend_dev_by_type, even before meet_host. Returns NULL if the host has no
 * such function or device. `caller` is as for find_host_function. */
host_device *find_device(const void *caller, int type);

/* Returns whether the plug-in is at work. Only the first call does anything. If it refuses the
 * host, it says why on one line and changes nothing. */
bool wrap_host(const void *caller);
