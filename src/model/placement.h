/* Where the routed experts lie in memory: huge pages and NUMA nodes. */
#pragma once

#include "model/store.h"
#include "os/topology.h"

/* Carries out the model's options. A placement that the system refuses is logged, not an error. */
cpumoe_status cm_place_experts(cpumoe_model *model, const topology *machine, cpumoe_error *error);
