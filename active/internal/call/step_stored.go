package call

import (
	"google.golang.org/protobuf/proto"

	storedv1 "github.com/orderd/orderd/active/internal/gen/stored/v1"
)

func encodeSteps(steps []Step) []*storedv1.Step {
	stored := make([]*storedv1.Step, len(steps))
	for i, s := range steps {
		stored[i] = &storedv1.Step{
			Name: s.Name, Backend: s.Backend, Undo: int32(s.Undo), Result: s.Result, UndoResult: s.UndoResult, Failure: s.Failure,
			Changed: int64(s.Changed), Answer: int32(s.answer), Reversal: int32(s.reversal), Tried: s.tried, Sendings: s.sendings,
			SentAmendments: s.sentAmendments, Renewals: s.renewals,
		}
	}
	return stored
}

func decodeSteps(stored []*storedv1.Step) []Step {
	if len(stored) == 0 {
		return nil
	}
	steps := make([]Step, len(stored))
	for i, s := range stored {
		steps[i] = Step{
			Name: s.GetName(), Backend: s.GetBackend(), Undo: Undo(s.GetUndo()), Result: s.GetResult(), UndoResult: s.GetUndoResult(), Failure: s.GetFailure(),
			Changed: Time(s.GetChanged()), answer: StepState(s.GetAnswer()), reversal: StepState(s.GetReversal()), tried: s.GetTried(), sendings: s.GetSendings(),
			sentAmendments: s.GetSentAmendments(), renewals: s.GetRenewals(),
		}
	}
	return steps
}

func (s Step) size() int {
	const framing = 80
	return framing + len(s.Name) + len(s.Backend) + proto.Size(s.Result) + proto.Size(s.UndoResult) + proto.Size(s.Failure)
}

func (u undoing) encode() *storedv1.Undoing {
	if u.ends == 0 {
		return nil
	}
	return &storedv1.Undoing{Ends: int32(u.ends), Cause: u.cause, Refusable: u.refusable, Sendings: u.sendings, Obstacle: u.obstacle}
}

func decodeUndoing(u *storedv1.Undoing) undoing {
	return undoing{ends: State(u.GetEnds()), cause: u.GetCause(), refusable: u.GetRefusable(), sendings: u.GetSendings(), obstacle: u.GetObstacle()}
}
