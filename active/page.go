package active

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/internal/fault"
)

// Page is the part of a list request that says which page it wants. A message
// with the fields page_size, page_token and since implements it.
type Page interface {
	// GetPageSize counts as 50 if it is zero, and as 1000 if it is more.
	GetPageSize() int32
	// GetPageToken is empty, or what came with the page before.
	GetPageToken() string
	// GetSince, if not nil, leaves out calls accepted earlier.
	GetSince() *timestamppb.Timestamp
}

const (
	defaultPageSize = 50
	maxPageSize     = 1000
	// A token is the number of the last call or audit entry on its page.
	tokenFormat = "p%016x"
)

func (r *Runtime) list(ctx context.Context, filter store.Filter, page Page) (calls []*call.Call, next string, err error) {
	err = cmp.Or(checkName("method", filter.Method), checkName("key", filter.Key), checkName("group", filter.Group), narrow(&filter, page))
	if err != nil {
		return nil, "", err
	}
	found, err := r.store.List(store.WithClass(ctx, store.Listing), filter)
	if err != nil {
		return nil, "", r.rpcError(ctx, err)
	}
	if found.More {
		next = tokenAfter(found.Calls[len(found.Calls)-1].Seq)
	}
	return found.Calls, next, nil
}

func pageSize(asked int32) (int, error) {
	if asked < 0 {
		return 0, fault.Field("page_size", "must not be negative")
	}
	return min(cmp.Or(int(asked), defaultPageSize), maxPageSize), nil
}

func narrow(filter *store.Filter, page Page) (err error) {
	if filter.Limit, err = pageSize(page.GetPageSize()); err != nil {
		return err
	}
	if before, err := parseToken(page.GetPageToken()); err != nil {
		return err
	} else if before != 0 {
		filter.Before = min(before, cmp.Or(filter.Before, before))
	}
	return readBound(&filter.Since, "since", page.GetSince())
}

func tokenAfter(number int64) string { return fmt.Sprintf(tokenFormat, number) }

// parseToken is the inverse of tokenAfter. It returns zero for no token.
func parseToken(token string) (number int64, _ error) {
	if token == "" {
		return 0, nil
	}
	if _, err := fmt.Sscanf(token, tokenFormat, &number); err != nil || number <= 0 || token != tokenAfter(number) {
		return 0, fault.Field("page_token", "is not a next_page_token of this list")
	}
	return number, nil
}

// readBound converts one end of a period, unless it is nil. It rounds up, as the store
// counts in microseconds, and never yields zero, which would mean no bound.
func readBound(into *call.Time, field string, bound *timestamppb.Timestamp) error {
	if bound == nil {
		return nil
	}
	if !bound.IsValid() {
		return fault.Field(field, "is not a valid time")
	}
	*into = max(call.At(bound.AsTime().Add(time.Microsecond-1)), 1)
	return nil
}
