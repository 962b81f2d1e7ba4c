/* How the plug-in tells `cpumoe exec` that it was loaded: it writes one letter into the file that
 * this variable names. A file reaches programs that a pipe would not, such as those that Ollama
 * starts. */
#pragma once

#define EXEC_NOTES "CPUMOE_EXEC_NOTES"

enum { NOTE_AT_WORK = 'w', NOTE_REFUSED = 'r' };
