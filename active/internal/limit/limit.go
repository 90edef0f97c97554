// Package limit holds the limits that admins have set on methods, backends and groups.
package limit

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"

	"google.golang.org/protobuf/proto"

	storedv1 "github.com/orderd/orderd/active/internal/gen/stored/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// Max is the most limits that a store holds. It is bounded because every claim consults them all.
const Max = 1000

// Set is all the limits of a store. It is never changed, and its zero value is empty.
type Set struct {
	list    []*activev1.Limit
	methods map[string]Method
	encoded []byte
	tag     int64
}

// Method is the limits on one method. A limit that is nil restricts nothing.
type Method struct {
	Whole, Each *activev1.Limit
	Groups      map[string]*activev1.Limit
	Backends    map[string]*activev1.Limit
	metered     bool // Some limit that is not a backend's has a rate or a MaxRunning.
}

func decode(encoded []byte) (Set, error) {
	var stored storedv1.Limits
	if err := proto.Unmarshal(encoded, &stored); err != nil {
		return Set{}, fmt.Errorf("the stored limits are damaged: %w", err)
	}
	s := Set{list: stored.GetLimits(), methods: map[string]Method{}, encoded: encoded}
	for _, l := range s.list {
		m, listed := s.methods[l.GetMethod()]
		if !listed {
			m.Groups, m.Backends = map[string]*activev1.Limit{}, map[string]*activev1.Limit{}
		}
		switch scopeOf(l) {
		case ofGroup:
			m.Groups[l.GetGroup()] = l
		case ofEachGroup:
			m.Each = l
		case ofBackend:
			m.Backends[l.GetBackend()] = l
		default:
			m.Whole = l
		}
		m.metered = m.metered || (meters(l) && scopeOf(l) != ofBackend)
		s.methods[l.GetMethod()] = m
	}
	if len(encoded) > 0 {
		hash := fnv.New64a()
		hash.Write(encoded)
		s.tag = int64(hash.Sum64())
	}
	return s, nil
}

// Scan implements sql.Scanner, for a column that holds the stored form.
func (s *Set) Scan(column any) (err error) {
	encoded, _ := column.([]byte) // It is nil for NULL.
	*s, err = decode(slices.Clone(encoded))
	return err
}

// Encode returns the stored form.
func (s Set) Encode() []byte { return s.encoded }

// Tag is a hash of the set, for noticing that the limits have changed. It is zero for the empty set.
func (s Set) Tag() int64 { return s.tag }

// Len counts the limits.
func (s Set) Len() int { return len(s.list) }

// List returns a copy of the limits, sorted by method and then from the widest scope to the narrowest.
func (s Set) List() (limits []*activev1.Limit) {
	for _, l := range s.list {
		limits = append(limits, proto.CloneOf(l))
	}
	return limits
}

// Like returns the limit that has the same method and scope as l, or nil.
func (s Set) Like(l *activev1.Limit) *activev1.Limit {
	if i, found := slices.BinarySearchFunc(s.list, l, compare); found {
		return s.list[i]
	}
	return nil
}

// With returns the set with l in place of any limit that has the same method and
// scope. If l restricts nothing, that limit is removed.
func (s Set) With(l *activev1.Limit) (Set, error) {
	list := slices.DeleteFunc(slices.Clone(s.list), func(other *activev1.Limit) bool { return compare(l, other) == 0 })
	if Restricts(l) {
		list = append(list, l)
	}
	slices.SortFunc(list, compare)
	encoded, err := proto.Marshal(&storedv1.Limits{Limits: list})
	if err != nil {
		return Set{}, err
	}
	return decode(encoded)
}

// A scope is what a limit applies to, from the widest to the narrowest.
type scope int

const (
	ofMethod scope = iota
	ofBackend
	ofEachGroup
	ofGroup
)

func scopeOf(l *activev1.Limit) scope {
	switch _, group := l.GetScope().(*activev1.Limit_Group); {
	case group:
		return ofGroup
	case l.GetScope() != nil:
		return ofEachGroup
	case l.GetBackend() != "":
		return ofBackend
	default:
		return ofMethod
	}
}

func compare(a, b *activev1.Limit) int {
	return cmp.Or(cmp.Compare(a.GetMethod(), b.GetMethod()), cmp.Compare(scopeOf(a), scopeOf(b)),
		cmp.Compare(a.GetBackend(), b.GetBackend()), cmp.Compare(a.GetGroup(), b.GetGroup()))
}

func meters(l *activev1.Limit) bool { return l.GetMaxRunning() > 0 || l.GetMaxPerSecond() > 0 }

// Restricts reports whether a limit has any effect.
func Restricts(l *activev1.Limit) bool {
	return l.GetPaused() || meters(l) || l.GetMaxUnfinished() > 0
}

// Of returns the limits on a method.
func (s Set) Of(method string) Method { return s.methods[method] }

// On returns the limit of a backend or, for an empty name, that of the whole method.
func (m Method) On(backend string) *activev1.Limit {
	if backend == "" {
		return m.Whole
	}
	return m.Backends[backend]
}

// Metered reports whether a claim must read from the store what is running, and when a rate
// allows the next start: at one backend or, for an empty name, in the whole method.
func (m Method) Metered(backend string) bool {
	return meters(m.On(backend)) || (backend == "" && m.metered)
}

// AllPaused reports whether no call at a backend may start.
func (m Method) AllPaused(backend string) bool {
	return m.Whole.GetPaused() || m.Each.GetPaused() || m.Backends[backend].GetPaused()
}

// Paused reports whether no call of a group may start at a backend.
func (m Method) Paused(backend, group string) bool {
	return m.AllPaused(backend) || m.Groups[group].GetPaused()
}

// MaxRunning is the most calls of a group that may run, or zero for any number.
func (m Method) MaxRunning(group string) int {
	return int(cmp.Or(m.Groups[group].GetMaxRunning(), m.Each.GetMaxRunning()))
}

// Capacity is the most unfinished calls that the method may have, in a queue of a given size.
func (m Method) Capacity(queueLimit int64) int64 {
	return min(queueLimit, cmp.Or(m.Whole.GetMaxUnfinished(), queueLimit))
}

// MaxUnfinished is the most unfinished calls that a group may have, or zero for any number.
func (m Method) MaxUnfinished(group string) int64 {
	return cmp.Or(m.Groups[group].GetMaxUnfinished(), m.Each.GetMaxUnfinished())
}

// Slows reports whether a call of a group may have to wait although a worker is idle.
func (m Method) Slows(backend, group string) bool {
	return meters(m.Whole) || meters(m.Backends[backend]) || m.MaxRunning(group) > 0
}
