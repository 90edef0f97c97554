package plan

import "github.com/orderd/orderd/active/internal/call"

// SmallCall is the largest size of a call whose edit never waits for the edits of larger ones.
const SmallCall = 4 << 10

// A Head is what a store finds out about a call before it decides to lock and read it.
type Head struct {
	// Call has only the fields that say which call it is: Seq, ID, Method, Keyed, Key and Once.
	*call.Call
	Bytes int // The size of its request and its detail.
}

// Names returns the names of the calls whose heads the batch needs.
func (b *Batch) Names() (names []call.Name) {
	for _, edit := range b.Edits {
		if edit.Known == nil {
			names = append(names, edit.Name)
		}
	}
	return names
}

// A target is the call that an edit is of. Its Call is nil if there is none, or if it stays unread.
type target struct {
	*call.Call
	unread int // The call's size, if the batch has no room to read it.
}

// targets picks the calls that the batch has room for. A short request can name a large call, so
// only now is it known how much the edits would read. Small and large calls each have all of ReadBytes.
func (b *Batch) targets(heads map[call.Name]Head) []target {
	targets := make([]target, len(b.Edits))
	picked := make(map[int64]bool, len(heads))
	var small, large int
	for i, edit := range b.Edits {
		head, found := heads[edit.Name]
		read := &small
		if head.Bytes > SmallCall {
			read = &large
		}
		switch {
		case edit.Known != nil || !found:
			targets[i].Call = edit.Known
		case picked[head.Seq]:
			targets[i].Call = head.Call
		case *read > 0 && *read >= b.ReadBytes:
			targets[i].unread = max(head.Bytes, 1)
		default:
			targets[i].Call, picked[head.Seq] = head.Call, true
			*read += head.Bytes
		}
	}
	return targets
}

// sort returns each target once. It is only checked if all its edits know the same revision.
func (b *Batch) sort(targets []target) (check, read []*call.Call) {
	known := make(map[int64]*call.Call, len(targets))
	for i, t := range targets {
		if t.Call == nil {
			continue
		}
		if earlier, seen := known[t.Seq]; seen && earlier != b.Edits[i].Known {
			known[t.Seq] = nil
		} else {
			known[t.Seq] = b.Edits[i].Known
		}
	}
	for _, t := range targets {
		if t.Call == nil {
			continue
		}
		switch c, first := known[t.Seq]; {
		case c != nil:
			check = append(check, c)
		case first:
			read = append(read, t.Call)
		}
		delete(known, t.Seq)
	}
	return check, read
}
