package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	frontendConnections = 32
	serviceToken        = "bench-only-service-token"
)

const frontendConfig = `
app: {redis_url: %q, redis_timeout_ms: 5000, jwt_algorithm_allowlist: [HS256]}
policies:
  api: &api {endpoint_id: api, algorithm: token_bucket, rate: 1000000/s, burst: 1000000, fail_mode: fail_closed,
    fallback_rate_per_process_micro: 1, policy_version: 1}
  low: {<<: *api, endpoint_id: low, rate: 1/hour, burst: 1}
proxy:
  listen: %s
  upstream: http://%s
  routes:
    - {match: "/api/", endpoint_id: api}
    - {match: "/low/", endpoint_id: low}
    - {match: "/", unlimited: true}
`

const (
	okText    = `{"ok":true}`
	largeBody = 1 << 20
)

// serveOK is a minimal upstream application.
func serveOK(listener net.Listener, _ []string) error {
	small := []byte(okText)
	large := append(slices.Clone(small), bytes.Repeat([]byte(" "), largeBody-len(small))...)
	return http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength > 0 {
			buffer := buffers.getSized(256 << 10)
			defer buffers.Put(buffer)
			_, _ = io.CopyBuffer(struct{ io.Writer }{io.Discard}, r.Body, buffer) // the internal buffer of io.Discard is small
		}
		w.Header().Set("Content-Type", "application/json")
		switch r.URL.Path {
		case "/api/large":
			w.Header().Set("Content-Length", strconv.Itoa(len(large)))
			_, _ = w.Write(large)
		case "/usage":
			_, _ = io.WriteString(w, usageText)
		default:
			_, _ = w.Write(small)
		}
	}))
}

// frontendJob is a request with its expected response status and text.
type frontendJob struct {
	line, body string
	status     int
	text       string
}

// frontendRow is a request and the servers to measure it on.
type frontendRow struct {
	name string
	job  frontendJob
	// Server names for the Sentinel, nginx, Traefik and bare Go columns; empty skips a column.
	servers [4]string
}

var frontendRows = []frontendRow{
	{"Reverse proxy, small GET", frontendJob{"GET /api/items/7", "", http.StatusOK, okText}, [4]string{"proxy", "nginx", "traefik", "bare"}},
	{"Reverse proxy, 1 KiB POST", frontendJob{"POST /api/items", strings.Repeat("x", 1024), http.StatusOK, okText}, [4]string{"proxy", "nginx", "traefik", "bare"}},
	{"Reverse proxy, 1 MiB up", frontendJob{"POST /api/items", strings.Repeat("x", largeBody), http.StatusOK, okText}, [4]string{"proxy", "nginx", "traefik", "bare"}},
	{"Reverse proxy, 1 MiB down", frontendJob{"GET /api/large", "", http.StatusOK, okText}, [4]string{"proxy", "nginx", "traefik", "bare"}},
	{"Reverse proxy, rejecting", frontendJob{"GET /low/items/7", "", http.StatusTooManyRequests, ""}, [4]string{"proxy", "nginx", "traefik", "app"}},
	{"Forward auth behind nginx", frontendJob{"GET /auth/items/7", "", http.StatusOK, okText}, [4]string{"nginx"}},
	{"Forward auth, the decision alone", frontendJob{"GET /v1/auth/api", "", http.StatusOK, ""}, [4]string{"sentinel", 3: "app"}},
	{"Check API", frontendJob{"POST /v1/check", `{"endpoint_id":"api","tenant":"TENANT"}`, http.StatusOK, `"allowed":true`}, [4]string{"sentinel", 3: "app"}},
}

func runFrontendSuite(b *bench) error {
	return runOnBothStores(func(store benchStore) error {
		rows := slices.DeleteFunc(slices.Clone(frontendRows), func(row frontendRow) bool { return !b.isRowSelected(row.name + ", " + store.name) })
		if len(rows) == 0 {
			return nil
		}
		return runWithProxy("ok", frontendConfig, store.url, func(servers proxyServers) error { return b.measureFrontends(store.name, servers, rows) })
	})
}

func (b *bench) measureFrontends(store string, servers proxyServers, rows []frontendRow) error {
	app, sentinel, proxy := servers.app, servers.sentinel, servers.proxy
	bare, stop, err := startRole("passthrough", nil, "http://"+app)
	if err != nil {
		return err
	}
	defer stop()
	nginx, stop, err := startNginx(app, sentinel)
	if err != nil {
		return err
	}
	defer stop()

	traefik, stop, err := startTraefik(app)
	if err != nil {
		return err
	}
	defer stop()

	addresses := map[string]string{"sentinel": sentinel, "proxy": proxy, "nginx": nginx, "traefik": traefik, "bare": bare, "app": app}
	printTable(fmt.Sprintf("HTTP frontends with counters %s, in thousand requests per second on %d connections", store, frontendConnections),
		"Job", "Sentinel", "nginx", "÷", "Traefik", "÷", "Bare Go", "÷")
	for _, row := range rows {
		if err := b.measureFrontendRow(row, addresses); err != nil {
			return fmt.Errorf("%s: %w", row.name, err)
		}
	}
	return nil
}

// measureFrontendRow prints one row. For rows without a proxy, the bare Go column is the upstream
// application, which allows every request.
func (b *bench) measureFrontendRow(row frontendRow, addresses map[string]string) error {
	var candidates []candidate
	for column, server := range row.servers {
		job, name := row.job, [...]string{"Sentinel", "nginx", "Traefik", "bare Go"}[column]
		if server == "" {
			continue
		} else if server == "app" {
			job.status, job.text = http.StatusOK, okText
		}
		callers := make([]*frontendCaller, frontendConnections)
		for i := range callers {
			var err error
			if callers[i], err = job.dialCaller(addresses[server], formatTenant(i)); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			defer callers[i].conn.Close()
		}
		candidates = append(candidates, candidate{name, func(i int) error { return callers[i].sendRequest() }})
	}
	rates, err := b.compareRates(frontendConnections, candidates...)
	if err != nil {
		return err
	}
	cells, peers := []string{row.name, formatPreciseThousands(rates[0])}, rates[1:]
	for _, server := range row.servers[1:] {
		if server == "" {
			cells = append(cells, "", "")
			continue
		}
		cells, peers = append(cells, formatPreciseThousands(peers[0]), formatRatio(rates[0], peers[0], 0)), peers[1:]
	}
	printRow(cells...)
	return nil
}

func formatPreciseThousands(perSecond float64) string { return fmt.Sprintf("%#.3g", perSecond/1000) }

// frontendCaller repeats one tenant's request on one connection.
type frontendCaller struct {
	frontendJob
	conn         net.Conn
	reader       *bufio.Reader
	request      []byte
	responseBody bytes.Buffer
	admitted     time.Time
}

func (j frontendJob) dialCaller(address, tenant string) (*frontendCaller, error) {
	token := signJWT(tenant)
	if j.line == "POST /v1/check" {
		token = serviceToken
	}
	return j.dialWithToken(address, tenant, token)
}

func formatTenant(caller int) string { return fmt.Sprint("tenant-", caller) }

func (j frontendJob) formatRequest(tenant, token string) []byte {
	body := strings.Replace(j.body, "TENANT", tenant, 1)
	return fmt.Appendf(nil, "%s HTTP/1.1\r\nHost: api.example\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", j.line, token, len(body), body)
}

func (j frontendJob) dialWithToken(address, tenant, token string) (*frontendCaller, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	c := &frontendCaller{frontendJob: j, conn: conn, reader: bufio.NewReader(conn), request: j.formatRequest(tenant, token)}
	if err := c.sendRequest(); err != nil { // exhausts a low-limit bucket
		return nil, errors.Join(err, conn.Close())
	}
	return c, nil
}

func (c *frontendCaller) sendRequest() error {
	if _, err := c.conn.Write(c.request); err != nil {
		return err
	}
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	c.responseBody.Reset()
	_, err = c.responseBody.ReadFrom(response.Body)
	// nginx's lowest rate still allows one request per minute.
	refilled := c.status == http.StatusTooManyRequests && response.StatusCode == http.StatusOK && time.Since(c.admitted) > 50*time.Second
	if refilled {
		c.admitted = time.Now()
	} else if err == nil && (response.StatusCode != c.status || !bytes.Contains(c.responseBody.Bytes(), []byte(c.text))) {
		err = fmt.Errorf("status %d: %.200s", response.StatusCode, c.responseBody.Bytes())
	}
	return err
}
