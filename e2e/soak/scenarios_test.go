//go:build drill

package soak_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// scenario is a client behaviour and its relative frequency.
type scenario struct {
	name   string
	weight int
	do     func(*simulatedClient) error
}

var scenarios = []scenario{
	{"sessions ended cleanly", 4, (*simulatedClient).runCleanSession},
	{"new tenants that abandoned a session or stream", 2, (*simulatedClient).abandonSession},
	{"truncated requests", 1, (*simulatedClient).truncateRequest},
	{"calls disconnected during the response", 1, (*simulatedClient).abortStream},
	{"calls cancelled", 1, (*simulatedClient).cancelCall},
	{"pending calls whose client disconnected", 1, (*simulatedClient).abandonPendingCall},
	{"subscribers that disconnected", 1, (*simulatedClient).abandonEventStream},
	{"tasks finished or abandoned", 1, (*simulatedClient).runTask},
	{"clients of the reverse proxy, with new keys", 1, (*simulatedClient).useProxy},
	{"clients of the check API, with reservations and leases", 1, (*simulatedClient).useReservations},
	{"API keys that were used on a metered route and revoked", 1, (*simulatedClient).useMeteredRoute},
	{"tasks with grants and function tools", 1, (*simulatedClient).useGrants},
	{"conversations through hooks", 1, (*simulatedClient).runHookConversation},
	{"reloads that replaced a server, the policy and the upstream", 1, (*simulatedClient).reloadConfiguration},
}

// connectAndCall connects in a random era, opens the notification stream, and makes calls.
func (c *simulatedClient) connectAndCall(token string, calls int, servers []string) (*harness.Agent, error) {
	agent, err := c.connectAgent(pickRandom(c, harness.Eras...), token)
	if err == nil {
		err = c.openNotificationStream(agent)
	}
	if err == nil {
		err = c.callServers(agent, calls, servers)
	}
	return agent, err
}

func (c *simulatedClient) runCleanSession() error {
	agent, err := c.connectAndCall(c.token, 60, allServers)
	if err != nil {
		return err
	}
	return c.endSession(agent)
}

// abandonSession makes calls as a new tenant, and does not end the session. It excludes the stdio
// server, which would start a process for each tenant.
func (c *simulatedClient) abandonSession() error {
	_, err := c.connectAndCall(c.newTenantToken(mcpAudience), 10, httpServers)
	return err
}

func (c *simulatedClient) truncateRequest() error {
	address, path, token := c.URL, "/mcp", c.token
	if pickRandom(c, true, false) {
		address, path, token = c.soak.proxyURL, "/tenant/", c.newTenantToken(apiAudience)
	}
	conn, err := c.dialTracked(c.ctx, "tcp", strings.TrimPrefix(address, "http://"))
	if err != nil {
		return err
	}
	size := pickRandom(c, 100, 200_000)
	request := fmt.Sprintf("POST %s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\n"+
		"Content-Length: %d\r\n\r\n%s", path, token, size, strings.Repeat(" ", size))
	// The upstream may respond and close the connection before the write completes.
	_, _ = conn.Write([]byte(request[:c.random.IntN(len(request))]))
	return nil
}

func (c *simulatedClient) abortStream() error {
	if pickRandom(c, harness.Eras...) == harness.Modern {
		return c.startCall(c.NewAgent(c.token), pickRandom(c, "slow", "stuck"))
	}
	agent, err := c.connectAgent(harness.Legacy, c.token)
	if err == nil {
		err = c.startCall(agent, "slow")
	}
	if err != nil {
		return err
	}
	c.dropConnections()
	time.Sleep(2 * slowCallDuration) // the call of a legacy client continues, and completes after the disconnect
	c.Server = c.soak.server
	return c.endSession(agent)
}

func (c *simulatedClient) cancelCall() error {
	agent, err := c.connectAgent(harness.Legacy, c.token)
	if err == nil {
		err = c.startCall(agent, "stuck")
	}
	if err != nil {
		return err
	}
	cancelled := agent.Post(mcp.Message{Method: mcp.Cancelled, Params: rawjson.MustParse(`{"requestId":1}`)})
	return errors.Join(checkStatus(cancelled, http.StatusAccepted), c.endSession(agent))
}

// openTaskAndCall opens a run and taints it with calls. The sessions of the run end with the run.
func (c *simulatedClient) openTaskAndCall(calls int) (task harness.Task, err error) {
	opened := c.Do(http.MethodPost, "/runs", c.token, fmt.Sprintf(`{"key":"chat-%d"}`, c.soak.serial.Add(1)))
	if err := checkStatus(opened, http.StatusOK); err != nil {
		return task, err
	}
	task.ID = opened.Text("run_id")
	task.Agent, err = c.connectAndCall(opened.Text("token"), calls, allServers)
	return task, err
}

// finishTask ends the run of task. It uses the operator HTTP client, so it works after c has
// disconnected.
func (c *simulatedClient) finishTask(task harness.Task) error {
	return checkStatus(c.soak.server.Do(http.MethodPost, "/runs/"+task.ID+"/finish", c.token, ""), http.StatusOK)
}

func (c *simulatedClient) runTask() error {
	task, err := c.openTaskAndCall(20)
	if err != nil || pickRandom(c, true, false) {
		return err
	}
	return c.finishTask(task)
}

// abandonPendingCall disconnects during a pending approval, which the operator then approves, denies
// or ignores.
func (c *simulatedClient) abandonPendingCall() error {
	task, err := c.openTaskAndCall(1)
	if err != nil {
		return err
	}
	operator := c.soak.server
	findPendingApproval := func() (id string) {
		for _, approval := range operator.Do(http.MethodGet, "/approvals?watch=true", harness.AdminToken, "").JSON().Get("approvals").Items() {
			if harness.Text(approval, "run_id") == task.ID {
				id = harness.Text(approval, "id")
			}
		}
		return id
	}
	id := findPendingApproval() // registers an approver heartbeat
	c.soak.calls.Add(1)
	go task.Call(pickRandom(c, allServers...)+"erase", `{}`)
	for ; id == ""; id = findPendingApproval() {
		time.Sleep(10 * time.Millisecond)
		if c.ctx.Err() != nil {
			return errors.New("no approval was opened")
		}
	}
	c.dropConnections()
	if action := pickRandom(c, "approve", "approve", "deny", "deny", ""); action != "" {
		return errors.Join(checkStatus(operator.Do(http.MethodPost, "/approvals/"+id+"/"+action, harness.AdminToken, ""), http.StatusOK), c.finishTask(task))
	}
	return nil
}

// abandonEventStream reads one event, and stops reading while further calls are made.
func (c *simulatedClient) abandonEventStream() error {
	task, err := c.openTaskAndCall(1)
	if err == nil {
		err = c.openStream(c.Request(http.MethodGet, "/events/stream?since=0&trace_id="+task.ID, pickRandom(c, c.token, harness.AdminToken), nil), task.ID)
	}
	if err != nil {
		return err
	}
	return errors.Join(c.callServers(task.Agent, 5, allServers), c.finishTask(task))
}

// proxyKeys is the number of new tenants and of new addresses in one useProxy scenario.
const proxyKeys = 20

func (c *simulatedClient) useProxy() error {
	proxy := c.newProxyClient()
	for range proxyKeys {
		n := c.soak.serial.Add(1)
		address, token := netip.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)}).String(), c.newTenantToken(apiAudience)
		if err := errors.Join(
			checkStatus(proxy.Do(http.MethodGet, "/tenant/", token, ""), http.StatusOK),
			checkStatus(proxy.Do(http.MethodPost, "/anonymous/", "", "{}", "X-Forwarded-For", address), http.StatusOK),
		); err != nil {
			return err
		}
	}
	return c.openStream(proxy.Request(http.MethodGet, "/tenant/?stream", c.newTenantToken(apiAudience), nil), "ok")
}
