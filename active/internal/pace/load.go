package pace

// Load is a number of attempts, and how many of them are of calls that have failed before.
type Load struct{ All, Retries int }

// Loads is the load of one backend, and of some of its groups.
type Loads struct {
	Load
	Groups map[string]Load
}

// Add counts n attempts of a group. A group that is left with none is dropped.
func (l *Loads) Add(group string, retry bool, n int) {
	if l.Groups == nil {
		l.Groups = map[string]Load{}
	}
	l.Load, l.Groups[group] = l.plus(retry, n), l.Groups[group].plus(retry, n)
	if l.Groups[group].All == 0 {
		delete(l.Groups, group)
	}
}

func (l Load) min(m Load) Load { return Load{min(l.All, m.All), min(l.Retries, m.Retries)} }

func (l Load) plus(retry bool, n int) Load {
	if l.All += n; retry {
		l.Retries += n
	}
	return l
}
