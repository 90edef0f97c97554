package main

import (
	"cmp"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/orderd/orderd/server"
)

// AfterApply refuses the mistakes that would leave the server open, or confirming
// orders that nobody fulfils. Once parsed, they look like settings that were left out.
func (c *serveCommand) AfterApply(command *kong.Context) error {
	return cmp.Or(refuseEmptyFlags(command.Path), refuseEmptyTokens(command.Flags()), c.refuseStrayVariables(command.Flags()))
}

// refuseEmptyFlags catches --admin-token "$UNSET" and --fulfill-url "$UNSET".
func refuseEmptyFlags(given []*kong.Path) error {
	for _, element := range given {
		flag := element.Flag
		if flag == nil || flag.Group == nil || flag.Target.Kind() != reflect.String && !flag.IsSlice() {
			continue
		}
		if (flag.Group.Key == "Access" || flag.Group.Key == "Backends") && flag.Target.Len() == 0 {
			return fmt.Errorf("--%s is empty: give it a value, or leave it out", flag.Name)
		}
	}
	return nil
}

var tokenFlag = regexp.MustCompile(`^(client|backend|viewer|support|admin)-token(-file)?$`)

// refuseEmptyTokens lets an empty variable turn one role's tokens off, but not the last.
func refuseEmptyTokens(flags []*kong.Flag) (err error) {
	for _, flag := range flags {
		if !tokenFlag.MatchString(flag.Name) {
			continue
		}
		if flag.Target.Len() > 0 {
			return nil
		}
		if _, set := os.LookupEnv(flag.Envs[0]); set {
			err = fmt.Errorf("%s is empty and no other token is set, so every caller would be an admin: give it a value, or unset it", flag.Envs[0])
		}
	}
	return err
}

// notASetting matches the variables that others set: builds, and Kubernetes for a Service whose name begins with orderd.
var notASetting = regexp.MustCompile(`^ORDERD_(VERSION|(\w+_)?(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_\w+)?))$`)

// refuseStrayVariables applies only without a backend, since then any of them may have been meant to name one.
func (c *serveCommand) refuseStrayVariables(flags []*kong.Flag) error {
	if c.FulfillURL != "" || c.FulfillCommand != "" || c.BackendsFile != "" || c.NoBackend {
		return nil
	}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		switch {
		case !strings.HasPrefix(name, "ORDERD_") || notASetting.MatchString(name):
		case !slices.ContainsFunc(flags, func(flag *kong.Flag) bool { return slices.Contains(flag.Envs, name) }):
			return fmt.Errorf("%q is not a variable of orderd, and %w", name, server.ErrNoBackend)
		case value == "" && name != "ORDERD_HTTP_LISTEN": // which turns the port off
			return fmt.Errorf("%s is empty, and %w", name, server.ErrNoBackend)
		}
	}
	return nil
}
