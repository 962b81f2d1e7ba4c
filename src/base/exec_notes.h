/* How the plug-in tells `cpumoe exec` that it was loaded: it writes one letter into the file that
 * this environment variable names. It is a file because a pipe would not reach programs that the
 * host starts in its turn, as Ollama does. */
#pragma once

#define EXEC_NOTES "CPUMOE_EXEC_NOTES"

enum { NOTE_AT_WORK = 'w', NOTE_REFUSED = 'r' };
