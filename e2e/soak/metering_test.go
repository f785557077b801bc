//go:build drill

package soak_test

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/sentinel/sentinel/e2e/harness"
)

// meteredRequests is the number of reservations in one scenario.
const meteredRequests = 20

// useReservations reserves tokens and a lease for new tenants, and renews and settles all but the last reservation.
func (c *simulatedClient) useReservations() error {
	for i := range meteredRequests {
		reserved := c.Do(http.MethodPost, "/v1/reserve", serviceToken, fmt.Sprintf(`{"endpoint_id":["tokens","leases"],"tenant":"worker-%d","cost":10}`, c.soak.serial.Add(1)))
		reservation := reserved.Text("reservation")
		if reservation == "" {
			return fmt.Errorf("/v1/reserve: got no reservation: %.300s", reserved.Body)
		}
		if i == meteredRequests-1 {
			break
		}
		if err := errors.Join(
			checkStatus(c.Do(http.MethodPost, "/v1/renew", serviceToken, fmt.Sprintf(`{"reservation":%q}`, reservation)), http.StatusOK),
			checkStatus(c.Do(http.MethodPost, "/v1/settle", serviceToken, fmt.Sprintf(`{"reservation":%q,"cost":%d}`, reservation, i)), http.StatusOK),
		); err != nil {
			return err
		}
	}
	return nil
}

// useMeteredRoute uses a new API key on a route that holds a lease and reads the cost from the response. It
// revokes the key, and disconnects, during the last response.
func (c *simulatedClient) useMeteredRoute() error {
	created := c.Do(http.MethodPost, "/keys", harness.AdminToken, fmt.Sprintf(`{"tenant":"customer-%d"}`, c.soak.serial.Add(1)))
	if err := checkStatus(created, http.StatusCreated); err != nil {
		return err
	}
	proxy, key := c.newProxyClient(), created.Text("key")
	for range meteredRequests {
		if err := checkStatus(proxy.Do(http.MethodPost, "/metered/", key, "{}"), http.StatusOK); err != nil {
			return err
		}
	}
	return errors.Join(
		c.openStream(proxy.Request(http.MethodGet, "/metered/?stream", key, nil), "ok"),
		checkStatus(c.Do(http.MethodDelete, "/keys/"+created.Text("id"), harness.AdminToken, ""), http.StatusNoContent))
}
