package call

// Action says who asks for a change, and why.
type Action struct {
	Actor string
	RPC   string // The full gRPC name.
	Note  string
}

// AuditEntry records an action that changed something.
type AuditEntry struct {
	Number int64 // Assigned by the store. Later entries have higher numbers.
	Time   Time
	Action
	// Seq, Ticket and Key name the call that was changed. They are zero for an action on the pool.
	Seq         int64
	Ticket, Key string
	// Erasure marks the entry of the action that erased the call. It alone keeps its note.
	Erasure bool
}
