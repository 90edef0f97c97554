package call

// Undo says what becomes of a step that was sent, if its call is rejected or cancelled. The numbers are stored.
type Undo int8

const (
	Never Undo = iota // It cannot be undone.
	Send              // Its backend is asked to undo it.
	Skip              // There is nothing to undo.
)

// Step is one part of a call's work, which one backend does.
type Step struct {
	Name, Backend string
	Undo          Undo
}
