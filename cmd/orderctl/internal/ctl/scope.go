package ctl

import (
	"errors"
	"fmt"
	"strings"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/orderspec"
)

// A scope is the flags that say what a limit or a pause is on.
type scope struct {
	Account       string `xor:"accounts" help:"Only this account."`
	EachAccount   bool   `xor:"accounts" help:"Every account, each by itself."`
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
	if s.Lookups && s.byAccount() {
		return errors.New("lookups have no account, so --lookups takes neither --account nor --each-account")
	}
	return nil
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

// boundBy reports whether a limit bears on the scope. An account is also bound by
// the limits on all accounts and on each.
func (s scope) boundBy(l *activev1.Limit) bool {
	otherAccount := s.byAccount() && l.GetGroup() != "" && l.GetGroup() != s.Account
	return !s.given() || l.GetMethod() == s.method() && !otherAccount
}

// subject says what a limit is on. The quotes keep an account's name from passing for anything else.
func subject(l *activev1.Limit) string {
	kind, known := kinds[l.GetMethod()]
	if !known {
		kind = "calls to " + l.GetMethod()
	}
	switch l.GetScope().(type) {
	case *activev1.Limit_Group:
		return fmt.Sprintf("%s of account %q", kind, l.GetGroup())
	case *activev1.Limit_EachGroup:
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
	if kind != "orders" || l.GetScope() == nil {
		flags = append(flags, "--"+kind)
	}
	if l.GetEachGroup() {
		flags = append(flags, "--each-account")
	} else if l.GetGroup() != "" {
		flags = append(flags, "--account="+shellWord(l.GetGroup()))
	}
	return strings.Join(flags, " "), known
}
