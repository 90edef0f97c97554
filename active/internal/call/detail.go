package call

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	storedv1 "github.com/orderd/orderd/active/internal/gen/stored/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// Detail is the part of a call that is stored as one encoded value, because no query filters on it.
type Detail struct {
	Result          *anypb.Any
	Failure         *activev1.Failure
	Progress        string
	History         []*activev1.Attempt // The latest attempts, oldest first.
	CancelRequested bool
	CancelReason    string // The message of the call's failure, once the running attempt has stopped.

	// Start and Expire bound when an attempt may start. Either may be zero.
	Start, Expire Time
	// Heard is the time of the last heartbeat from outside the handler, or of the
	// handler deferring its answer. An Awaiting or Held call stalls CallbackTimeout after Heard.
	Heard           Time
	CallbackTimeout time.Duration
	// Timeout is how long the attempt of a Held call may take in all.
	Timeout time.Duration
	// NotBefore is the earliest time for a retry, if the last attempt's handler asked for a pause.
	NotBefore Time
	// Amendments counts the times that the request was replaced. FirstDigest
	// identifies the request from before the first of them.
	Amendments  int32
	FirstDigest []byte
	// Newcomer has a new call wait in the common queue of its lane.
	Newcomer bool
	// Erased is set once the call's personal data has been removed.
	Erased bool

	// Steps is empty for a call that has only one attempt's worth of work, at the default backend.
	Steps []Step
	// Step is the index of the one that the call is at, or was last at.
	Step    int
	undoing undoing
	// forwardOnly is set once a step that cannot be undone has succeeded. It stays set if that step is sent again.
	forwardOnly bool
	// undoRefused says that a backend has refused the first undoing, so that the call went on.
	undoRefused bool
	// restored says that the call was open in a backup. LastRestore is the latest restore that it has been checked against.
	restored    bool
	lastRestore Time

	// Round numbers the work of a once call: it is 1 at first, and rises when the call is reopened
	// after a rejection. It is zero for any other call, and for one from before schema 3.
	Round int32

	accepted Time // When the call was accepted. Set only if Seq gives the wrong time.
	// unsent counts the attempts that are known to have had no effect. Of the others,
	// earlierSendings belong to earlier rounds.
	unsent, earlierSendings int32
	// roundRejected says that the current work was rejected, although a cancel may have taken
	// precedence. Rejections holds a hash of each of the latest reasons, whatever their round.
	roundRejected bool
	rejections    []uint64
	// sentAmendments is what Amendments was when the work was first sent.
	sentAmendments int32
	// pastEvents holds the latest of pastEventCount events.
	pastEvents     []pastEvent
	pastEventCount int32
	lateAnswer     string
	// damaged says that a stored detail could not be decoded, now or earlier. If now, undecoded is its length.
	damaged   bool
	undecoded int
}

// Encode returns the stored form.
func (d *Detail) Encode() []byte {
	var past []*storedv1.PastEvent
	for _, event := range d.pastEvents {
		past = append(past, &storedv1.PastEvent{State: int32(event.state), Reason: event.reason})
	}
	// Marshal fails only on invalid UTF-8, and text is cleaned before it gets here.
	encoded, _ := proto.Marshal(&storedv1.Detail{
		Result: d.Result, Failure: d.Failure, Progress: d.Progress, Attempts: d.History,
		CancelRequested: d.CancelRequested, CancelReason: d.CancelReason, Accepted: int64(d.accepted),
		Start: int64(d.Start), Expire: int64(d.Expire), Heard: int64(d.Heard), Patience: d.CallbackTimeout.Microseconds(),
		Timeout: d.Timeout.Microseconds(), Newcomer: d.Newcomer,
		Amendments: d.Amendments, FirstDigest: d.FirstDigest, NotBefore: int64(d.NotBefore), Erased: d.Erased,
		Round: d.Round, Unsent: d.unsent, EarlierSendings: d.earlierSendings, SentAmendments: d.sentAmendments,
		PastEvents: past, PastEventCount: d.pastEventCount, LateAnswer: d.lateAnswer,
		RoundRejected: d.roundRejected, Rejections: d.rejections,
		Steps: encodeSteps(d.Steps), Step: int32(d.Step), Undoing: d.undoing.encode(),
		ForwardOnly: d.forwardOnly, UndoRefused: d.undoRefused, Damaged: d.damaged, Restored: d.restored, LastRestore: int64(d.lastRestore),
	})
	return encoded
}

// DecodeDetail is the inverse of Encode. It does not fail, since one
// damaged row must not stop a claim or a list. See [Call.Damaged].
func DecodeDetail(encoded []byte) Detail {
	var stored storedv1.Detail
	if err := proto.Unmarshal(encoded, &stored); err != nil || uint32(stored.GetStep()) >= uint32(max(len(stored.GetSteps()), 1)) {
		return Detail{Progress: "its stored history is damaged", damaged: true, undecoded: len(encoded)}
	}
	var past []pastEvent
	for _, event := range stored.GetPastEvents() {
		past = append(past, pastEvent{State(event.GetState()), event.GetReason()})
	}
	return Detail{
		Result: stored.GetResult(), Failure: stored.GetFailure(), Progress: stored.GetProgress(), History: stored.GetAttempts(),
		CancelRequested: stored.GetCancelRequested(), CancelReason: stored.GetCancelReason(), accepted: Time(stored.GetAccepted()),
		Start: Time(stored.GetStart()), Expire: Time(stored.GetExpire()),
		Heard: Time(stored.GetHeard()), CallbackTimeout: time.Duration(stored.GetPatience()) * time.Microsecond,
		Timeout: time.Duration(stored.GetTimeout()) * time.Microsecond, Newcomer: stored.GetNewcomer(),
		Amendments: stored.GetAmendments(), FirstDigest: stored.GetFirstDigest(), NotBefore: Time(stored.GetNotBefore()),
		Erased: stored.GetErased(), Round: stored.GetRound(), unsent: stored.GetUnsent(), earlierSendings: stored.GetEarlierSendings(),
		sentAmendments: stored.GetSentAmendments(), pastEvents: past, pastEventCount: stored.GetPastEventCount(), lateAnswer: stored.GetLateAnswer(),
		roundRejected: stored.GetRoundRejected(), rejections: stored.GetRejections(),
		Steps: decodeSteps(stored.GetSteps()), Step: int(stored.GetStep()), undoing: decodeUndoing(stored.GetUndoing()),
		forwardOnly: stored.GetForwardOnly(), undoRefused: stored.GetUndoRefused(), damaged: stored.GetDamaged(),
		restored: stored.GetRestored(), lastRestore: Time(stored.GetLastRestore()),
	}
}

// Attempt returns the attempt with a number, or nil if the history lacks it.
func (d *Detail) Attempt(number int32) *activev1.Attempt {
	for _, attempt := range d.History {
		if attempt.GetNumber() == number {
			return attempt
		}
	}
	return nil
}

func (d *Detail) size() int {
	size := len(d.Progress) + len(d.CancelReason) + proto.Size(d.Result) + proto.Size(d.Failure) + len(d.lateAnswer) + 10*len(d.rejections) + d.undecoded
	for _, event := range d.pastEvents {
		const framing = 12
		size += framing + len(event.reason)
	}
	for _, attempt := range d.History {
		size += proto.Size(attempt)
	}
	for _, step := range d.Steps {
		size += step.size()
	}
	return size + proto.Size(d.undoing.cause) + len(d.undoing.obstacle)
}
