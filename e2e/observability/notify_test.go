package observability_test

import (
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/assert"
)

var outageDuration = flag.Duration("outage", 0, "how long the receiver stays down after the last notification")

const webhookSecret = "whsec_c2VudGluZWwtdGVzdC1rZXktMDEyMzQ1Njc4OWFiY2Q="

// webhookReceiver verifies each request with the Standard Webhooks reference library.
type webhookReceiver struct {
	*httptest.Server
	mu         sync.Mutex
	attemptIDs []string
	accepted   []rawjson.Value
}

// newReceiver returns an unstarted receiver that responds with selectStatus of the number of the attempt, from 1.
func newReceiver(t *testing.T, selectStatus func(attempt int) int) *webhookReceiver {
	verifier, err := standardwebhooks.NewWebhook(webhookSecret)
	if err != nil {
		t.Fatal(err)
	}
	receiver := &webhookReceiver{}
	receiver.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if err := verifier.Verify(body, r.Header); err != nil || r.URL.Path != "/secret-path" {
			t.Errorf("request to %s: signature error %v", r.URL.Path, err)
		}
		receiver.mu.Lock()
		defer receiver.mu.Unlock()
		receiver.attemptIDs = append(receiver.attemptIDs, r.Header.Get("webhook-id"))
		status := selectStatus(len(receiver.attemptIDs))
		if status == http.StatusOK {
			receiver.accepted = append(receiver.accepted, rawjson.MustParse(string(body)))
		}
		w.Header().Set("Location", "/redirected")
		w.WriteHeader(status)
	}))
	t.Cleanup(receiver.Close)
	return receiver
}

func acceptAll(int) int { return http.StatusOK }

func formatEntry(address net.Addr, format string) string {
	return fmt.Sprintf("{url: 'http://%s/secret-path', secret: %s, format: %s}", address, webhookSecret, format)
}

func (r *webhookReceiver) formatEntry() string { return formatEntry(r.Listener.Addr(), "webhook") }

func (r *webhookReceiver) waitForBodies(t *testing.T, count int) (bodies []rawjson.Value) {
	t.Helper()
	testenv.WaitUntil(t, fmt.Sprint(count, " notifications arrive"), func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		bodies = slices.Clone(r.accepted)
		return len(bodies) >= count
	})
	return bodies
}

// assertReceived waits for the expected notifications, each an approval id and its outcome, if any.
func (r *webhookReceiver) assertReceived(t *testing.T, expected ...string) {
	t.Helper()
	var actual []string
	for _, body := range r.waitForBodies(t, len(expected)) {
		actual = append(actual, strings.TrimSpace(harness.Text(body, "data", "approval_id")+" "+harness.Text(body, "data", "outcome")))
		assertOmits(t, "notification", body.String(), "recipient", "reason")
	}
	assert.Equal(t, "notifications", strings.Join(actual, ", "), strings.Join(expected, ", "))
}

func TestReceiverOutageAcrossReplicas(t *testing.T) {
	t.Parallel()
	healthy, down := newReceiver(t, acceptAll), newReceiver(t, acceptAll)
	healthy.Start()
	downAddress := down.Listener.Addr()
	down.Listener.Close()
	databaseURL := testenv.CreateDatabase(t)
	env, _ := newGateway(t, mailPolicy, fmt.Sprintf("notify: [%s, %s]\n", down.formatEntry(), healthy.formatEntry()))
	replicas := env.WithDatabase(databaseURL).ServeReplicas(2)

	var expected []string
	for i, verb := range []string{"approve", "deny", "approve", "deny"} {
		recipient := fmt.Sprintf("recipient%d@example.com", i)
		id := requestApproval(t, replicas[i%2].NewAgent(harness.TokenA).Call, recipient)
		assert.Equal(t, "approval of a repeated call", requestApproval(t, replicas[1-i%2].NewAgent(harness.TokenA).Call, recipient), id)
		postAsOperator(t, replicas[1-i%2], "/approvals/"+id+"/"+verb)
		expected = append(expected, id, id+map[string]string{"approve": " approved", "deny": " denied"}[verb])
	}
	task := replicas[0].OpenTask(harness.TokenB, `{}`)
	cancelledID := requestApproval(t, task.Call, "recipient@example.com")
	task.Finish(harness.TokenB)
	expiredID := requestApproval(t, replicas[0].NewAgent(harness.TokenB).Call, "recipient@example.com")
	database, err := pgx.Connect(t.Context(), databaseURL)
	if err != nil {
		t.Fatal(err)
	}
	defer database.Close(t.Context())
	if _, err := database.Exec(t.Context(), `UPDATE approvals SET expires_at = 1`); err != nil {
		t.Fatal(err)
	}
	expected = append(expected, cancelledID, cancelledID+" cancelled", expiredID, expiredID+" expired")
	healthy.assertReceived(t, expected...)

	time.Sleep(*outageDuration)
	if down.Listener, err = net.Listen("tcp", downAddress.String()); err != nil {
		t.Fatal(err)
	}
	down.Start()
	down.assertReceived(t, expected...)

	// Whichever replicas held the leases, their successors repeat nothing.
	replicas[0].Stop()
	successor := env.Serve()
	replicas[1].Stop()
	expected = append(expected, requestApproval(t, successor.NewAgent(harness.TokenA).Call, "recipient@example.org"))
	down.assertReceived(t, expected...)
	healthy.assertReceived(t, expected...)
	logs := replicas[0].Log() + replicas[1].Log()
	assert.Contains(t, "logs", logs, "connection refused")
	assertOmits(t, "logs", logs, "secret-path", downAddress.String(), strings.TrimPrefix(webhookSecret, "whsec_"))
}

func TestReceiverResponses(t *testing.T) {
	t.Parallel()
	redirecting := newReceiver(t, func(attempt int) int {
		return []int{http.StatusTemporaryRedirect, http.StatusUnauthorized, http.StatusOK}[min(attempt-1, 2)]
	})
	rejecting := newReceiver(t, func(attempt int) int {
		return map[bool]int{true: http.StatusBadRequest, false: http.StatusOK}[attempt <= 3]
	})
	gone := newReceiver(t, func(int) int { return http.StatusGone })
	unresponsive := newReceiver(t, acceptAll) // it listens, but never accepts a connection
	for _, receiver := range []*webhookReceiver{redirecting, rejecting, gone} {
		receiver.Start()
	}
	env, _ := newGateway(t, mailPolicy, fmt.Sprintf("notify: [%s, %s, %s, %s]\n",
		unresponsive.formatEntry(), redirecting.formatEntry(), rejecting.formatEntry(), gone.formatEntry()))
	server := env.Serve()
	agent := server.NewAgent(harness.TokenA)
	first, second := requestApproval(t, agent.Call, "recipient1@example.com"), requestApproval(t, agent.Call, "recipient2@example.com")

	redirecting.assertReceived(t, first, second)
	rejecting.assertReceived(t, second)
	assert.Equal(t, "distinct ids in four attempts", len(slices.Compact(redirecting.attemptIDs)), 2)
	assert.Equal(t, "dropped", server.GetMetric(`sentinel_notifications_total{receiver="2",result="dropped"}`), "1")
	server.WaitForOutput("disabled until a restart")
	assert.Equal(t, "attempts after 410", server.GetMetric(`sentinel_notifications_total{receiver="3",result="failed"}`), "1")
	unresponsive.Listener.Close()
}

func TestServerNotifiesForOtherProcesses(t *testing.T) {
	t.Parallel()
	original, added := newReceiver(t, acceptAll), newReceiver(t, acceptAll)
	original.Start()
	added.Start()
	settings := "public_url: https://sentinel.example\napprovers: [operator]\nnotify: [%s]\n"
	env, tools := newGateway(t, mailPolicy, fmt.Sprintf(settings, original.formatEntry()))
	env.Serve().Stop()
	id := requestApproval(t, env.StartStdio("-c", "sentinel.yaml").Initialize(`{}`).Call, "recipient@example.com")
	server := env.Serve()
	original.assertReceived(t, id)
	body := original.waitForBodies(t, 1)[0]
	assert.Equal(t, "type and tool", harness.Text(body, "type")+" "+harness.Text(body, "data", "tool_name"), "approval.requested send")

	env.WithGateway(tools, mailPolicy, fmt.Sprintf(settings, original.formatEntry()+", "+formatEntry(added.Listener.Addr(), "slack")))
	server.WaitForOutput("reloaded the configuration")
	postAsOperator(t, server, "/approvals/"+id+"/deny")
	original.assertReceived(t, id, id+" denied")
	assert.Contains(t, "first message of the new receiver", added.waitForBodies(t, 1)[0].String(),
		"denied", "<https://sentinel.example/#/approvals/"+id+"|", `"unfurl_links":false`)
}

func TestInvalidReceivers(t *testing.T) {
	t.Parallel()
	for entry, expected := range map[string]string{
		`{url: "https://hooks.example/private"}`:                             "whsec_",
		`{url: "https://hooks.example/private", secret: whsec_cHJpdmF0ZQ==}`: "24 to 64",
		`{url: "private", format: slack}`:                                    "http or https",
		`{url: "http://hooks.example/private", format: slack}`:               "must use https",
		`{url: "https://hooks.example/private", format: teams}`:              "webhook or slack",
		`{url: "${UNSET_URL}", format: slack}`:                               "UNSET_URL is not set",
	} {
		env, _ := newGateway(t, mailPolicy, "notify: ["+entry+"]\n")
		output, code := env.Run("check", "--offline")
		assert.Equal(t, "exit code for "+entry, code, 2)
		assert.Contains(t, entry, output, expected)
		assertOmits(t, entry, output, "private", "cHJpdmF0ZQ")
	}
}
