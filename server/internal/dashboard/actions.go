package dashboard

import (
	"net/http"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// action makes a change, logs who made it, and returns to the page that asked.
func (d *Dashboard) action(change func(*http.Request) error) http.Handler {
	return d.handle(func(w http.ResponseWriter, r *http.Request) error {
		if err := change(r); err != nil {
			return err
		}
		d.config.Logger.Info("dashboard action", "path", r.URL.Path, "peer", r.RemoteAddr)
		http.Redirect(w, r, backTo(r), http.StatusSeeOther)
		return nil
	})
}

func backTo(r *http.Request) string {
	return localPath(r.PostFormValue("back"))
}

// cancelOrder is for an order shown as untouched. Unlike cancelTicket, it is
// refused if an attempt has started since the page was drawn.
func (d *Dashboard) cancelOrder(r *http.Request) error {
	id, err := parseOrderID(pathID(r))
	if err != nil {
		return err
	}
	_, err = d.api.CancelOrder(r.Context(), &ordersv1.CancelOrderRequest{OrderId: id})
	return err
}

func (d *Dashboard) cancelTicket(r *http.Request) error {
	_, err := d.api.CancelTicket(r.Context(), &activev1.CancelTicketRequest{Id: pathID(r)})
	return err
}

func (d *Dashboard) retryTicket(r *http.Request) error {
	_, err := d.api.RetryTicket(r.Context(), &activev1.RetryTicketRequest{
		Id: pathID(r), Force: r.PostFormValue("force") == "true", Resend: r.PostFormValue("resend") == "true",
	})
	return err
}

func (d *Dashboard) pause(r *http.Request) error {
	_, err := d.api.PausePool(r.Context(), &activev1.PausePoolRequest{})
	return err
}

func (d *Dashboard) resume(r *http.Request) error {
	_, err := d.api.ResumePool(r.Context(), &activev1.ResumePoolRequest{})
	return err
}
