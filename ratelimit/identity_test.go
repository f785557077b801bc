package ratelimit_test

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
	"github.com/sentinel/sentinel/ratelimit"
)

func TestSecretReferenceExpands(t *testing.T) {
	const reference = "${PRODUCTION_API_JWT_SIGNING_SECRET}"
	file := strings.Replace(readExampleConfig(t), jwtSecret, reference, 1)
	inCode := newConfig("memory://", newWindowPolicy("api", 1))
	inCode.App.JWTSecret = reference
	_, loadErr := loadConfigText(t, "a.json", file)
	_, newErr := ratelimit.New(t.Context(), inCode)
	assert.Equal(t, "errors for the unset variable", strings.Count(fmt.Sprint(loadErr, newErr), "SIGNING_SECRET is not set"), 2)

	t.Setenv("PRODUCTION_API_JWT_SIGNING_SECRET", jwtSecret)
	loaded, err := loadConfigText(t, "a.json", file)
	require.NoError(t, err)
	assert.Equal(t, "the loaded secret", string(loaded.App.JWTSecret), jwtSecret)
	assert.Equal(t, "statuses", collectStatuses(startGuard(t, inCode).For("api"), 2, newTenantRequest("acme")), "200 429")
}

func TestUnknownPlanAndRejectedTokenAreReported(t *testing.T) {
	policy := newWindowPolicy("api", 10)
	policy.Plans = map[string]ratelimit.Limits{"pro": {Limit: 100}}
	var log bytes.Buffer
	registry := prometheus.NewRegistry()
	guard, err := ratelimit.New(t.Context(), newConfig("memory://", policy),
		ratelimit.WithLogger(slog.New(slog.NewTextHandler(&log, nil))), ratelimit.WithRegisterer(registry))
	require.NoError(t, err)
	for _, plan := range []string{"Pro", "Pro", "pro", ""} {
		_, err := guard.Check(t.Context(), ratelimit.Request{EndpointIDs: []string{"api"}, Tenant: "acme", Plan: plan})
		require.NoError(t, err)
	}
	request := httptest.NewRequest(http.MethodGet, "/", nil)
	request.Header.Set("Authorization", "Bearer hunter2")
	guard.For("api")(http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), request)
	for text, expectedCount := range map[string]int{"plan=Pro": 1, "plan=pro": 0, "token is malformed": 1, "hunter2": 0, "is published": 1} {
		assert.Equal(t, "log lines with "+text, strings.Count(log.String(), text), expectedCount)
	}
	metrics := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(metrics, request)
	assert.Equal(t, "the counter is 2", strings.Contains(metrics.Body.String(), `sentinel_unknown_plans_total{endpoint_id="api"} 2`), true)
}

func TestResponseWithNewCookieIsPrivate(t *testing.T) {
	middleware := startGuard(t, newConfig("memory://", makeAnonymous(newWindowPolicy("page", 10)))).AnonymousFor("page")
	for name, respond := range map[string]func(http.ResponseWriter){
		"no write":    func(http.ResponseWriter) {},
		"WriteHeader": func(w http.ResponseWriter) { w.WriteHeader(http.StatusNotFound) },
		"Write":       func(w http.ResponseWriter) { fmt.Fprint(w, "page") },
		"ReadFrom":    func(w http.ResponseWriter) { _, _ = io.CopyN(w, strings.NewReader("page"), 4) },
		"Flush":       func(w http.ResponseWriter) { w.(http.Flusher).Flush() },
	} {
		recorder := httptest.NewRecorder()
		middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Cache-Control", "public, max-age=60")
			respond(w)
		})).ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/", nil))
		assert.Equal(t, name, recorder.Result().Header.Get("Cache-Control"), "private, max-age=60")
	}
}
