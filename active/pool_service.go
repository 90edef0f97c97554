package active

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/limit"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/text"
)

var errPoolRestricted = fault.New(codes.PermissionDenied, "ADMIN_ONLY", "only an admin can pause the pool or set limits")

type poolService struct {
	activev1.UnimplementedPoolServiceServer
	*Runtime
}

func (s *poolService) GetPool(ctx context.Context, _ *activev1.GetPoolRequest) (*activev1.Pool, error) {
	return s.describe(ctx)
}

func (s *poolService) PausePool(ctx context.Context, _ *activev1.PausePoolRequest) (*activev1.Pool, error) {
	return s.setPaused(ctx, true)
}

func (s *poolService) ResumePool(ctx context.Context, _ *activev1.ResumePoolRequest) (*activev1.Pool, error) {
	return s.setPaused(ctx, false)
}

func (s *poolService) setPaused(ctx context.Context, paused bool) (*activev1.Pool, error) {
	if restricted(ctx) {
		return nil, errPoolRestricted
	}
	if err := s.settings.Adjust(ctx, plan.Pause(paused, *actionOf(ctx, ""))); err != nil {
		return nil, s.rpcError(ctx, err)
	}
	s.config.Logger.Info("pool switched", "paused", paused)
	return s.describe(ctx)
}

func (s *poolService) SetLimit(ctx context.Context, request *activev1.SetLimitRequest) (*activev1.Pool, error) {
	if restricted(ctx) {
		return nil, errPoolRestricted
	}
	l := proto.CloneOf(request.GetLimit())
	if err := s.checkLimit(l); err != nil {
		return nil, err
	}
	mask, err := limit.ParseMask(request.GetUpdateMask().GetPaths())
	if err != nil {
		return nil, fault.Field("update_mask", "%v", err)
	}
	change := plan.LimitChange{To: l, Mask: mask, Action: *actionOf(ctx, "")}
	if l.GetGroup() != "" && mask.All() && !limit.Restricts(l) {
		change.Unused, err = s.unused(ctx, l.GetGroup())
	}
	if err == nil {
		err = s.settings.Adjust(ctx, change.Apply)
	}
	switch {
	case errors.Is(err, plan.ErrTooManyLimits):
		return nil, fault.New(codes.FailedPrecondition, "TOO_MANY_LIMITS", "there are %d limits already: remove one, or set one for each group", limit.Max)
	case errors.Is(err, plan.ErrEndsPause):
		return nil, fault.New(codes.FailedPrecondition, "PAUSED",
			`this would end a pause: name the settings to change in update_mask, with "paused" among them if you do mean to end it`)
	case err != nil:
		return nil, s.rpcError(ctx, err)
	}
	set := s.settings.Load().Limits.Like(l)
	s.config.Logger.Info("limit set", "method", l.GetMethod(), "backend", l.GetBackend(), "whole_method", l.GetScope() == nil && l.GetBackend() == "", "each_group", l.GetEachGroup(), "paused", set.GetPaused(),
		"max_running", set.GetMaxRunning(), "max_per_second", set.GetMaxPerSecond(), "max_unfinished", set.GetMaxUnfinished())
	return s.describe(ctx)
}

// unused reports whether no call has a group, as after the erasure of all that had it.
func (s *poolService) unused(ctx context.Context, group string) (bool, error) {
	found, err := s.store.Search(ctx, store.OfGroup{Group: group})
	return len(found) == 0, err
}

// The rates that a limit may have. Times are kept in microseconds.
const minRate, maxRate = 1e-6, 1e5

// checkLimit also puts the limit into the form in which it is stored.
func (s *poolService) checkLimit(l *activev1.Limit) error {
	if l == nil {
		return fault.Field("limit", "is required")
	}
	l.ProtoReflect().SetUnknown(nil)
	if each, ok := l.GetScope().(*activev1.Limit_EachGroup); ok && !each.EachGroup {
		l.Scope = nil
	}
	methods := slices.Sorted(maps.Keys(s.runner.Routes()))
	_, known := s.runner.Backends()[call.Backend{Method: l.GetMethod(), Name: l.GetBackend()}]
	switch rate := l.GetMaxPerSecond(); {
	case l.GetMaxRunning() < 0:
		return fault.Field("limit.max_running", "must not be negative")
	case l.GetMaxUnfinished() < 0 || l.GetMaxUnfinished() == math.MaxInt64:
		return fault.Field("limit.max_unfinished", "is out of range; zero means no limit")
	case rate != 0 && !(rate >= minRate && rate <= maxRate): // This catches NaN too.
		return fault.Field("limit.max_per_second", "must be from %f to %.0f, or zero for no limit", minRate, maxRate)
	case rate != 0 && l.GetScope() != nil:
		return fault.Field("limit.max_per_second", "is for a whole method or backend only, not for a group or each group")
	case limit.Restricts(l) && !slices.Contains(methods, l.GetMethod()): // Any limit may be removed.
		return fault.Field("limit.method", "must be one of %s", strings.Join(methods, ", "))
	case l.GetBackend() != "" && (l.GetScope() != nil || l.GetMaxUnfinished() != 0):
		return fault.Field("limit.backend", "cannot be set together with a scope, or with max_unfinished")
	case l.GetBackend() != "" && limit.Restricts(l) && !known:
		return fault.Field("limit.backend", "%q is not a backend that this server knows; the pool lists them", text.Clip(l.GetBackend(), maxName))
	}
	return checkName("limit.group", l.GetGroup())
}

func (s *poolService) describe(ctx context.Context) (*activev1.Pool, error) {
	ctx = store.WithClass(ctx, store.Urgent)
	stats, err := s.store.Stats(ctx)
	if err == nil && stats.AwaitStandby != nil {
		err = stats.AwaitStandby(ctx)
	}
	if err != nil {
		return nil, s.rpcError(ctx, err)
	}
	status := s.pool.Status()
	pool := &activev1.Pool{
		Node: s.config.Node, Paused: stats.Paused, Limits: stats.Limits.List(),
		Succeeded: s.runner.Succeeded(), Replaced: status.Replaced, Abandoned: int64(status.Abandoned),
	}
	for _, b := range s.backends(stats) {
		pool.Queued += b.Queued + b.Scheduled
		pool.Running += b.Running + b.Awaiting
		pool.Retrying += b.Retrying
		backend := &activev1.Backend{
			Method: b.Method, Name: b.Name, Unknown: !b.Known, Fetches: b.Fetches, Paced: b.Paced, Errors: b.Errors,
			Queued: b.Queued, Running: b.Running, Retrying: b.Retrying, Scheduled: b.Scheduled, Awaiting: b.Awaiting,
			OldestTime: timestampOf(stats.Oldest[b.Backend]),
		}
		if !b.Answered.IsZero() {
			backend.AnswerTime = timestamppb.New(b.Answered)
		}
		pool.Backends = append(pool.Backends, backend)
	}
	unfinished := stats.Tally.ByMethod()
	for _, method := range slices.Sorted(maps.Keys(s.runner.Routes())) {
		pool.Methods = append(pool.Methods, &activev1.MethodStatus{
			Method: method, Totals: s.metrics.Totals(method), Survey: s.survey(ctx, method),
			Full: unfinished[method].Total() >= stats.Limits.Of(method).Capacity(s.config.QueueLimit),
		})
	}
	failing := s.jobs.Failing()
	for _, name := range slices.Sorted(maps.Keys(failing)) {
		if failing[name] > 0 {
			pool.FailingJobs = append(pool.FailingJobs, &activev1.FailingJob{Name: name, Duration: durationpb.New(failing[name])})
		}
	}
	for _, w := range status.Workers {
		worker := &activev1.Worker{Number: w.Number, TicketId: w.Task}
		if w.Task != "" {
			worker.StartTime, worker.HeartbeatTime = timestamppb.New(w.Started), timestamppb.New(w.Heartbeat)
			worker.Timeout, worker.HeartbeatTimeout = durationpb.New(w.Timeout), durationpb.New(w.HeartbeatTimeout)
		}
		pool.Workers = append(pool.Workers, worker)
	}
	return pool, nil
}

// survey returns a method's latest survey, or nil. That may be minutes old, so a
// group is taken out if any replica may have erased it since.
func (s *poolService) survey(ctx context.Context, method string) *activev1.Survey {
	survey := s.surveyor.Latest(method)
	if survey != nil {
		survey.Backlogs = slices.DeleteFunc(survey.Backlogs, func(backlog *activev1.Backlog) bool {
			erased, err := s.unused(ctx, backlog.GetGroup())
			return erased || err != nil
		})
	}
	return survey
}
