// Stopping long work from a signal handler or from another thread.
#pragma once

namespace reel {

/// Thrown where work stops on request. It is no std::exception, so that handlers of errors let it pass.
class Interrupted {};

/// Makes `fit`, `evaluate` or `predict` throw Interrupted between batches, which uses the request up. A signal
/// handler may call this and the next two.
void request_interrupt() noexcept;
/// Takes back a request that has not been used.
void withdraw_interrupt() noexcept;
/// Whether a request is waiting.
bool interrupt_requested() noexcept;

/// The same stopping point, for a loop of one's own.
void throw_if_interrupted();

}  // namespace reel
