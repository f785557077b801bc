package grpc_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/sentinel/sentinel/e2e/harness"
	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/assert"
	"github.com/sentinel/sentinel/internal/testenv/require"
)

const (
	jwtSecret = "5f1c0b7e9a2d4c68b3e7f0a1d9c2468e"
	proxyFile = `
app: {redis_url: %q, redis_timeout_ms: 1000, jwt_secret: ` + jwtSecret + `, jwt_algorithm_allowlist: [HS256]}
policies:
  calls: {endpoint_id: calls, algorithm: sliding_window, limit: 2, fail_mode: fail_closed, fallback_rate_per_process_micro: 1, policy_version: 1}
proxy:
  listen: 127.0.0.1:0
  upstream: %s
  routes:
    - {match: "POST /test.Limited/", endpoint_id: calls}
    - {match: "POST /test.Free/", unlimited: true}
`
)

// proxyFixture is a client connection to a proxy whose upstream is a gRPC server.
type proxyFixture struct {
	*testing.T
	conn     *grpc.ClientConn
	upstream *grpc.Server
	// started receives the context of each call of the method Block.
	started chan context.Context
}

type proxyOptions struct {
	redisURL               string
	clientTLS, upstreamTLS bool
}

func startProxy(t *testing.T, options proxyOptions) *proxyFixture {
	f := &proxyFixture{T: t, started: make(chan context.Context, 1)}
	certificate := testenv.WriteCertificate(t, "127.0.0.1")
	var clientTLS, upstreamTLS *tls.Config
	scheme, settings := "http://", ""
	if options.upstreamTLS {
		scheme, upstreamTLS = "https://", testenv.LoadCertificate(t, certificate)
	}
	if options.clientTLS {
		clientTLS, settings = testenv.LoadCertificate(t, certificate), fmt.Sprintf("tls_cert: %q\ntls_key: %[1]q\n", certificate)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	f.upstream = grpc.NewServer(grpc.Creds(newCredentials(upstreamTLS)), grpc.UnknownServiceHandler(f.handleCall))
	go func() { _ = f.upstream.Serve(listener) }()
	t.Cleanup(f.upstream.Stop)

	testEnv := harness.NewTestEnv(t, "SSL_CERT_FILE="+certificate)
	testEnv.WriteFile("sentinel.yaml", fmt.Sprintf(proxyFile, options.redisURL, scheme+listener.Addr().String())+settings)
	f.conn = openConnection(t, testEnv.Serve().WaitForOutput(`Proxy +https?://(\S+)\n`), clientTLS)
	return f
}

// handleCall implements the upstream's methods, whose messages are all strings.
func (f *proxyFixture) handleCall(_ any, stream grpc.ServerStream) error {
	method, _ := grpc.MethodFromServerStream(stream)
	tenants := metadata.ValueFromIncomingContext(stream.Context(), "x-sentinel-tenant")
	stream.SetTrailer(metadata.Pairs("tenant", strings.Join(tenants, ","), "checksum-bin", "\x00\xff"))
	switch method[strings.LastIndex(method, "/")+1:] {
	case "Fail":
		return status.Error(codes.NotFound, "no such café")
	case "Block":
		f.started <- stream.Context()
		<-stream.Context().Done()
		return nil
	case "Split":
		text, err := receiveText(stream)
		for word := range strings.FieldsSeq(text) {
			err = stream.SendMsg(wrapperspb.String(word))
		}
		return err
	case "Join":
		words, _ := receiveAll(stream)
		return stream.SendMsg(wrapperspb.String(strings.Join(words, " ")))
	}
	for {
		text, err := receiveText(stream)
		if err != nil {
			return nil //nolint:nilerr // the client has ended the stream
		}
		if text == "abort" {
			return status.Error(codes.Aborted, "aborted")
		}
		if err := stream.SendMsg(wrapperspb.String(text)); err != nil {
			return err
		}
	}
}

type messageReceiver interface{ RecvMsg(any) error }

func receiveText(stream messageReceiver) (string, error) {
	var message wrapperspb.StringValue
	err := stream.RecvMsg(&message)
	return message.GetValue(), err
}

func receiveAll(stream messageReceiver) (texts []string, err error) {
	for {
		text, err := receiveText(stream)
		if err != nil {
			return texts, err
		}
		texts = append(texts, text)
	}
}

func (f *proxyFixture) openStream(ctx context.Context, method string, texts ...string) grpc.ClientStream {
	f.Helper()
	stream, err := f.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	require.NoError(f.T, err)
	for _, text := range texts {
		require.NoError(f.T, stream.SendMsg(wrapperspb.String(text)))
	}
	return stream
}

func (f *proxyFixture) callUnary(ctx context.Context, method, text string, options ...grpc.CallOption) (string, error) {
	var response wrapperspb.StringValue
	err := f.conn.Invoke(ctx, method, wrapperspb.String(text), &response, options...)
	return response.GetValue(), err
}

func (f *proxyFixture) newTenantContext() context.Context {
	claims := jwt.RegisteredClaims{Subject: "acme", ExpiresAt: jwt.NewNumericDate(time.Now().Add(time.Hour))}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(jwtSecret))
	require.NoError(f.T, err)
	return metadata.AppendToOutgoingContext(f.Context(), "authorization", "Bearer "+token, "x-sentinel-tenant", "other")
}

func getMetadata(values metadata.MD, name string) string { return strings.Join(values.Get(name), ",") }

func TestProxyCarriesGRPC(t *testing.T) {
	for _, options := range []proxyOptions{{}, {clientTLS: true}, {upstreamTLS: true}, {clientTLS: true, upstreamTLS: true}} {
		t.Run(fmt.Sprintf("client TLS %t, upstream TLS %t", options.clientTLS, options.upstreamTLS), func(t *testing.T) {
			t.Parallel()
			options.redisURL = "memory://"
			f := startProxy(t, options)
			f.checkUnaryCalls()
			f.checkStreams()
			f.checkCancellation()
			f.checkDenials()
			f.checkUpstreamFailure()
		})
	}
}

func (f *proxyFixture) checkUnaryCalls() {
	for _, text := range []string{"", "hello", strings.Repeat("x", 3<<20)} {
		var trailer metadata.MD
		response, err := f.callUnary(f.Context(), "/test.Free/Echo", text, grpc.Trailer(&trailer))
		require.NoError(f.T, err)
		assert.Equal(f.T, "response equals request", response == text, true)
		assert.Equal(f.T, "binary trailer", getMetadata(trailer, "checksum-bin"), "\x00\xff")
	}
	var trailer metadata.MD
	_, err := f.callUnary(f.Context(), "/test.Free/Fail", "", grpc.Trailer(&trailer))
	assertCode(f.T, "Trailers-Only response", err, codes.NotFound)
	assert.Equal(f.T, "status message", status.Convert(err).Message(), "no such café")
	assert.Equal(f.T, "trailer of a failure", getMetadata(trailer, "checksum-bin"), "\x00\xff")
}

func (f *proxyFixture) checkStreams() {
	for _, test := range []struct {
		method   string
		requests []string
		expected string
	}{{"Split", []string{"a b c"}, "a|b|c"}, {"Join", []string{"a", "b", "c"}, "a b c"}} {
		stream := f.openStream(f.Context(), "/test.Free/"+test.method, test.requests...)
		require.NoError(f.T, stream.CloseSend())
		texts, err := receiveAll(stream)
		assert.Equal(f.T, test.method+" responses", strings.Join(texts, "|"), test.expected)
		assert.Equal(f.T, test.method+" result", err, io.EOF)
	}

	// Each response must arrive before the next request is sent, and the server ends the stream first.
	stream := f.openStream(f.Context(), "/test.Free/Echo")
	for _, text := range []string{"a", "b", "c"} {
		require.NoError(f.T, stream.SendMsg(wrapperspb.String(text)))
		response, err := receiveText(stream)
		require.NoError(f.T, err)
		assert.Equal(f.T, "bidirectional response", response, text)
	}
	require.NoError(f.T, stream.SendMsg(wrapperspb.String("abort")))
	_, err := receiveText(stream)
	assertCode(f.T, "status after messages", err, codes.Aborted)
	_, err = receiveText(f.openStream(f.Context(), "/test.Free/Fail"))
	assertCode(f.T, "status before any message", err, codes.NotFound)
}

func (f *proxyFixture) checkCancellation() {
	ctx, cancel := context.WithTimeout(f.Context(), time.Hour)
	defer cancel()
	f.openStream(ctx, "/test.Free/Block")
	upstreamCtx := <-f.started
	_, hasDeadline := upstreamCtx.Deadline()
	assert.Equal(f.T, "upstream has a deadline", hasDeadline, true)
	cancel()
	testenv.WaitUntil(f.T, "the upstream's call is cancelled", func() bool { return upstreamCtx.Err() != nil })
}

func (f *proxyFixture) checkDenials() {
	var header, trailer metadata.MD
	for _, remaining := range []string{"1", "0"} {
		_, err := f.callUnary(f.newTenantContext(), "/test.Limited/Echo", "", grpc.Header(&header), grpc.Trailer(&trailer))
		require.NoError(f.T, err)
		assert.Equal(f.T, "remaining", getMetadata(header, "x-ratelimit-remaining"), remaining)
		assert.Equal(f.T, "tenant", getMetadata(trailer, "tenant"), "acme")
	}
	_, err := f.callUnary(f.newTenantContext(), "/test.Limited/Echo", "", grpc.Trailer(&trailer))
	assertCode(f.T, "over the limit", err, codes.ResourceExhausted)
	assert.Equal(f.T, "status message", status.Convert(err).Message(), "rate limit exceeded")
	assert.Equal(f.T, "pushback", getMetadata(trailer, "grpc-retry-pushback-ms"), getMetadata(trailer, "retry-after")+"000")
	_, err = receiveText(f.openStream(f.newTenantContext(), "/test.Limited/Echo"))
	assertCode(f.T, "stream over the limit", err, codes.ResourceExhausted)
	_, err = f.callUnary(f.Context(), "/test.Limited/Echo", "")
	assertCode(f.T, "no token", err, codes.Unauthenticated)
	_, err = f.callUnary(f.Context(), "/test.Unrouted/Echo", "")
	assertCode(f.T, "no route", err, codes.Unimplemented)
}

func (f *proxyFixture) checkUpstreamFailure() {
	beforeHeaders := f.openStream(f.Context(), "/test.Free/Block")
	<-f.started
	afterHeaders := f.openStream(f.Context(), "/test.Free/Echo", "a")
	_, err := receiveText(afterHeaders)
	require.NoError(f.T, err)
	f.upstream.Stop()
	_, err = receiveText(beforeHeaders)
	assertCode(f.T, "upstream stopped before its headers", err, codes.Unavailable)
	_, err = receiveText(afterHeaders)
	assertCode(f.T, "upstream stopped after its headers", err, codes.Unavailable)
	_, err = f.callUnary(f.Context(), "/test.Free/Echo", "")
	assertCode(f.T, "upstream is down", err, codes.Unavailable)
}

func TestProxyFailsClosedWithUnavailable(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t)
	f := startProxy(t, proxyOptions{redisURL: redis.URL()})
	redis.Kill()
	_, err := f.callUnary(f.newTenantContext(), "/test.Limited/Echo", "")
	assertCode(t, "Redis is down", err, codes.Unavailable)
	assert.Equal(t, "status message", status.Convert(err).Message(), "rate limiter unavailable")
}
