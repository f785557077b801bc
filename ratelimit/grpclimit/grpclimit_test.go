package grpclimit_test

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"net"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/require"
	"github.com/sentinel/sentinel/ratelimit"
	"github.com/sentinel/sentinel/ratelimit/grpclimit"
)

func Example() {
	guard, err := ratelimit.New(context.Background(), ratelimit.NewConfig(map[string]ratelimit.Policy{"rpc": {Rate: "100/s"}}))
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()

	limitByMethod := func(_ context.Context, fullMethod string) (ratelimit.Request, error) {
		return ratelimit.Request{EndpointIDs: []string{"rpc"}, Tenant: fullMethod}, nil
	}
	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(grpclimit.UnaryServerInterceptor(guard, limitByMethod)),
		grpc.ChainStreamInterceptor(grpclimit.StreamServerInterceptor(guard, limitByMethod)))
	defer server.Stop()
	// Output:
}

// readRequest charges the policies that the call's metadata names.
func readRequest(ctx context.Context, _ string) (ratelimit.Request, error) {
	endpointIDs := metadata.ValueFromIncomingContext(ctx, "policy")
	switch {
	case len(endpointIDs) == 0:
		return ratelimit.Request{}, nil
	case endpointIDs[0] == "error":
		return ratelimit.Request{}, errors.New("invalid credential")
	case endpointIDs[0] == "status":
		return ratelimit.Request{}, status.Error(codes.Aborted, "aborted")
	}
	return ratelimit.Request{EndpointIDs: endpointIDs, Tenant: "acme"}, nil
}

func startServer(t *testing.T) grpc_health_v1.HealthClient {
	guard, err := ratelimit.New(t.Context(), ratelimit.NewConfig(map[string]ratelimit.Policy{
		"hourly":  {Rate: "1/hour"},
		"active":  {Limit: 1, LeaseSeconds: 600},
		"blocked": {Rate: "1/s", Tenants: map[string]ratelimit.Limits{"acme": {Blocked: true}}},
	}), ratelimit.WithLogger(slog.New(slog.DiscardHandler)))
	require.NoError(t, err)
	t.Cleanup(func() { _ = guard.Close() })
	server := grpc.NewServer(grpc.UnaryInterceptor(grpclimit.UnaryServerInterceptor(guard, readRequest)),
		grpc.StreamInterceptor(grpclimit.StreamServerInterceptor(guard, readRequest)))
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return grpc_health_v1.NewHealthClient(conn)
}

func callUnary(t *testing.T, client grpc_health_v1.HealthClient, policy string, options ...grpc.CallOption) *status.Status {
	_, err := client.Check(metadata.AppendToOutgoingContext(t.Context(), "policy", policy), &grpc_health_v1.HealthCheckRequest{}, options...)
	return status.Convert(err)
}

func TestUnaryStatuses(t *testing.T) {
	client := startServer(t)
	_, err := client.Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
	require.NoError(t, err)
	for policy, expected := range map[string]codes.Code{
		"hourly": codes.OK, "error": codes.Unauthenticated, "status": codes.Aborted, "blocked": codes.PermissionDenied, "unknown": codes.Internal,
	} {
		if actual := callUnary(t, client, policy).Code(); actual != expected {
			t.Errorf("%s: got the code %v, expected %v", policy, actual, expected)
		}
	}
	var trailer metadata.MD
	denial := callUnary(t, client, "hourly", grpc.Trailer(&trailer))
	if denial.Code() != codes.ResourceExhausted || len(denial.Details()) != 1 {
		t.Fatalf("got %v with the details %v, expected RESOURCE_EXHAUSTED with RetryInfo", denial, denial.Details())
	}
	delay := denial.Details()[0].(*errdetails.RetryInfo).GetRetryDelay().AsDuration()
	pushback, err := time.ParseDuration(trailer.Get("grpc-retry-pushback-ms")[0] + "ms")
	require.NoError(t, err)
	if delay.Round(time.Hour) != time.Hour || pushback < delay || pushback > delay+time.Millisecond {
		t.Errorf("got the delay %v and the pushback %v, expected an hour for both", delay, pushback)
	}
}

func TestStreamHoldsLease(t *testing.T) {
	client := startServer(t)
	ctx, cancel := context.WithCancel(metadata.AppendToOutgoingContext(t.Context(), "policy", "active"))
	defer cancel()
	for _, expected := range []codes.Code{codes.OK, codes.ResourceExhausted} {
		stream, err := client.Watch(ctx, &grpc_health_v1.HealthCheckRequest{})
		require.NoError(t, err)
		if _, err := stream.Recv(); status.Code(err) != expected {
			t.Fatalf("got %v, expected the code %v", err, expected)
		}
	}
	cancel()
	testenv.WaitUntil(t, "the lease is released", func() bool { return callUnary(t, client, "active").Code() == codes.OK })
}
