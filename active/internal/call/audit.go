package call

// Action says who asks for a change, and why.
type Action struct {
	Actor string
	RPC   string // The full gRPC name.
	Note  string
}

// AuditEntry records an action that changed something.
type AuditEntry struct {
	Number int64 // The store gives it. Later entries have higher ones.
	Time   Time
	Action
	// These name the call that was changed, and are zero if the pool was.
	Seq         int64
	Ticket, Key string
}
