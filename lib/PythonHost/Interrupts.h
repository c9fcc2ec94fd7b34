//===- Interrupts.h - Lets Ctrl-C stop compiled code that Python has called -===//

#pragma once

typedef int SnugRunUntil(void *const *arguments, void *const *outputs, void *arena, int threads,
                         const volatile int *stop);

/// `raisesInterrupt` says whether Python's handler for SIGINT is the one that raises KeyboardInterrupt. A program with
/// a handler of its own has other plans for Ctrl-C, so its calls are not stopped.
void snug_watch_interrupts(int (*raisesInterrupt)(void));

/// Ctrl-C stops a call on the main thread, whose result Python would drop anyway. Elsewhere that takes a second one.
int snug_run_interruptibly(SnugRunUntil *run, void *const *arguments, void *const *outputs, void *arena, int threads);

/// Counts as a Ctrl-C for the calls that are running.
void snug_interrupt_calls(void);
