package commit

// crowd is how many different groups make too many for each to have a place of its own in the index of turns.
const crowd = 4096

// newcomers picks the arrivals that wait in the common queue: once calls have come from a crowd
// of groups, those whose group has not been seen lately. Such a call is most likely the only one
// of its group, so the order of arrival is fair to it, and calls in that order share their pages.
type newcomers struct {
	recent, earlier map[string]bool
}

func (n *newcomers) is(group string) bool {
	if n.recent[group] {
		return false
	}
	if n.recent == nil {
		n.recent = map[string]bool{}
	} else if len(n.recent) >= crowd {
		n.recent, n.earlier = make(map[string]bool, crowd), n.recent
	}
	n.recent[group] = true
	return n.earlier != nil && !n.earlier[group]
}
