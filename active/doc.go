// Package active makes any gRPC service a durable active object.
//
// Mark a unary method with the (active.v1.method) option, implement it with
// ordinary blocking code, and register the servant with a [Runtime] instead of
// a grpc.Server. A call to that method is then stored and answered at once, with
// a ticket or with Empty, and a pool of workers runs it later. Methods without
// the option run inline.
//
// # Guarantees
//
//   - A call that was answered OK is on disk, and runs at least once.
//   - It gets one final state. What a replaced worker or a dead replica's attempt
//     returns is never stored.
//   - Calls with the same service and key run one at a time, in the order
//     accepted, over all replicas.
//   - A handler that is silent or runs for too long has its stack saved, its
//     context cancelled and its worker replaced, whether or not it returns.
//   - No attempt starts before its call's start time, or after its expiry time.
//   - When a once call finishes or is reopened, the same commit stores an [Event].
//   - A change that a caller asks for is stored with its entry in the audit trail.
//   - An erased call keeps only what a [Redactor] leaves, and is never run again.
//   - The backlog lives in the store, and past a limit new calls are refused.
//
// # Handlers
//
// The handler's response is ignored: it leaves a result with [SetResult], and
// shows that it is alive with [Heartbeat]. It can run more than once, so it
// should deduplicate what it does by the work id from [Current]. It gets the request
// but not the caller's metadata, and must return when its context ends, which is how
// a cancel, the watchdog and a shutdown stop it.
//
// An error's gRPC code decides what follows. UNKNOWN (any plain error),
// DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED, ABORTED, INTERNAL and UNAVAILABLE are
// retried, after a pause that a RetryInfo can lengthen but not shorten. Any other
// code fails the call for good. Nobody hears the error of a fire-and-forget call,
// so a servant should refuse bad requests up front, as a [Validator].
//
// A handler whose answer takes hours returns [ErrDeferred], which frees its worker.
package active
