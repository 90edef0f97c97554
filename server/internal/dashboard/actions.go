package dashboard

import (
	"net/http"
	"strconv"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/orderspec"
	"github.com/orderd/orderd/internal/text"
)

// action makes a change that needs the right to call a method, and returns to the page that asked.
func (d *Dashboard) action(method string, change func(*http.Request) error) http.Handler {
	return d.handle(func(w http.ResponseWriter, r *http.Request) error {
		// The service would refuse too, but an action with a bad form or nothing to do never calls it.
		if role := d.roleOf(r); !may(role, method) {
			return status.Errorf(codes.PermissionDenied, "A %s token cannot make this change.", role)
		}
		// Otherwise the change would be made without the fields that were lost.
		if err := r.ParseForm(); err != nil {
			return status.Errorf(codes.InvalidArgument, "The form could not be read: %v.", err)
		}
		if err := change(r); err != nil {
			return err
		}
		http.Redirect(w, r, backTo(r), http.StatusSeeOther)
		return nil
	})
}

func backTo(r *http.Request) string {
	return localPath(r.PostFormValue("back"))
}

// posted returns what was typed into a form's field, as text that gRPC can send.
func posted(r *http.Request, name string) string {
	return text.Clip(r.PostFormValue(name), maxForm)
}

// cancelOrder uses force only if the page warned that the backend may have acted.
// So it is refused if the first attempt has started since the page was drawn.
func (d *Dashboard) cancelOrder(r *http.Request) error {
	_, err := d.api.CancelOrder(r.Context(), &ordersv1.CancelOrderRequest{
		OrderNumber: pathID(r), Force: posted(r, "force") == "true", Reason: posted(r, "reason"),
	})
	return err
}

// completeOrder is refused if the order has been amended, or rejected and reopened, since the page was drawn.
func (d *Dashboard) completeOrder(r *http.Request) error {
	shown, err := strconv.ParseInt(posted(r, "amend_count"), 10, 32)
	if err != nil {
		return status.Error(codes.InvalidArgument, "The form lacks the order's amend_count.")
	}
	request := &ordersv1.CompleteOrderRequest{OrderNumber: pathID(r), AmendCount: new(int32(shown)), WorkId: posted(r, "work_id")}
	switch posted(r, "answer") {
	case "confirm":
		request.Answer = &ordersv1.CompleteOrderRequest_Receipt{Receipt: posted(r, "text")}
	case "reject":
		request.Answer = &ordersv1.CompleteOrderRequest_Rejection{Rejection: posted(r, "text")}
	default:
		return status.Error(codes.InvalidArgument, "Choose whether to confirm the order or reject it.")
	}
	_, err = d.api.CompleteOrder(r.Context(), request)
	return err
}

func (d *Dashboard) eraseOrder(r *http.Request) error {
	_, err := d.api.EraseOrder(r.Context(), &ordersv1.EraseOrderRequest{OrderNumber: pathID(r), Reason: posted(r, "reason")})
	return err
}

func (d *Dashboard) cancelTicket(r *http.Request) error {
	_, err := d.api.CancelTicket(r.Context(), &activev1.CancelTicketRequest{Id: pathID(r)})
	return err
}

func (d *Dashboard) retryTicket(r *http.Request) error {
	_, err := d.api.RetryTicket(r.Context(), &activev1.RetryTicketRequest{
		Id: pathID(r), Force: posted(r, "force") == "true", Resend: posted(r, "resend") == "true", Reason: posted(r, "reason"),
	})
	return err
}

// retriedPerClick keeps retryNotifications well within a page's deadline.
const retriedPerClick = 1000

// retryNotifications ends the pauses of the notifications that are retrying.
func (d *Dashboard) retryNotifications(r *http.Request) error {
	page, err := d.api.ListTickets(r.Context(), &activev1.ListTicketsRequest{
		Method: orderspec.NotificationMethod, State: activev1.State_STATE_RETRYING, PageSize: retriedPerClick,
	})
	if err != nil {
		return err
	}
	var retries errgroup.Group
	retries.SetLimit(64) // Calls that are made together share a commit.
	for _, ticket := range page.GetTickets() {
		retries.Go(func() error {
			_, err := d.api.RetryTicket(r.Context(), &activev1.RetryTicketRequest{Id: ticket.GetId()})
			if status.Code(err) == codes.FailedPrecondition {
				return nil // It has started or finished since it was listed.
			}
			return err
		})
	}
	return retries.Wait()
}

func (d *Dashboard) pause(r *http.Request) error {
	_, err := d.api.PausePool(r.Context(), &activev1.PausePoolRequest{})
	return err
}

func (d *Dashboard) resume(r *http.Request) error {
	_, err := d.api.ResumePool(r.Context(), &activev1.ResumePoolRequest{})
	return err
}
