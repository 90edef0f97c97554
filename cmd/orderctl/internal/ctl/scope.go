package ctl

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/orderspec"
	"github.com/orderd/orderd/internal/text"
)

// A scope is the flags that say what a limit or a pause is on.
type scope struct {
	Account       string `xor:"accounts" help:"Only this account."`
	EachAccount   bool   `xor:"accounts" help:"Every account, each by itself."`
	Backend       string `xor:"accounts" placeholder:"NAME" help:"Only the orders at this backend, undoing included."`
	Orders        bool   `xor:"kind" help:"Orders. A limit or an account means them unless you say otherwise."`
	Lookups       bool   `xor:"kind" help:"Lookups instead of orders."`
	Notifications bool   `xor:"kind" help:"Notifications instead of orders."`
}

const (
	orderMethod  = ordersv1.OrderService_Order_FullMethodName
	lookupMethod = ordersv1.OrderService_FindOrderDetails_FullMethodName
)

// kinds holds a shop's word for the calls of each method. It is also the name of the flag.
var kinds = map[string]string{
	orderMethod:                  "orders",
	lookupMethod:                 "lookups",
	orderspec.NotificationMethod: "notifications",
}

func (s scope) Validate() error {
	switch {
	case s.Lookups && s.byAccount():
		return errors.New("lookups have no account, so --lookups takes neither --account nor --each-account")
	case s.Backend != "" && s.method() != orderMethod:
		return errors.New("--backend is for orders, so it takes neither --lookups nor --notifications")
	default:
		return nil
	}
}

func (s scope) given() bool { return s != scope{} }

func (s scope) byAccount() bool { return s.Account != "" || s.EachAccount }

func (s scope) method() string {
	switch {
	case s.Lookups:
		return lookupMethod
	case s.Notifications:
		return orderspec.NotificationMethod
	default:
		return orderMethod
	}
}

// boundBy reports whether a limit bears on the scope. An account or a backend is bound by
// all but the limits of other accounts or backends.
func (s scope) boundBy(l *activev1.Limit) bool {
	otherAccount := s.byAccount() && l.GetGroup() != "" && l.GetGroup() != s.Account
	otherBackend := s.Backend != "" && l.GetBackend() != "" && l.GetBackend() != s.Backend
	return !s.given() || l.GetMethod() == s.method() && !otherAccount && !otherBackend
}

func kindOf(method string) string { return cmp.Or(kinds[method], "calls to "+method) }

// subject says what a limit is on. The quotes keep a name from passing for anything else.
func subject(l *activev1.Limit) string {
	switch kind := kindOf(l.GetMethod()); {
	case l.GetBackend() != "":
		return fmt.Sprintf("%s at backend %q", kind, l.GetBackend())
	case l.GetGroup() != "":
		return fmt.Sprintf("%s of account %q", kind, l.GetGroup())
	case l.GetEachGroup():
		return kind + " of each account"
	default:
		return "all " + kind
	}
}

// flagsFor returns the flags that name a limit's scope, safe to paste into a shell.
// There are none for a method that a program has added to orderd's own.
func flagsFor(l *activev1.Limit) (_ string, ok bool) {
	kind, known := kinds[l.GetMethod()]
	var flags []string
	switch {
	case l.GetBackend() != "":
		flags = []string{"--backend=" + text.ShellWord(l.GetBackend())}
	case l.GetGroup() != "":
		flags = []string{"--account=" + text.ShellWord(l.GetGroup())}
	case l.GetEachGroup():
		flags = []string{"--each-account"}
	}
	if kind != "orders" || flags == nil {
		flags = slices.Insert(flags, 0, "--"+kind)
	}
	return strings.Join(flags, " "), known
}
