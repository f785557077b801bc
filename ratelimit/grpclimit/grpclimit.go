// Package grpclimit applies a [ratelimit.Guard] to a gRPC server. It is separate from package ratelimit so
// that other programs link no gRPC code.
//
// A call over its limit fails with RESOURCE_EXHAUSTED, and with UNAVAILABLE if the store fails and the
// policy fails closed. Unless a retry can never succeed, the status has a google.rpc.RetryInfo detail. The
// grpc-retry-pushback-ms trailer gives the same delay to a client's retry policy.
//
// A stream counts as one call. A lease under a [ratelimit.Concurrency] policy is renewed until the handler
// returns or panics.
package grpclimit

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sentinel/sentinel/ratelimit"
)

const pushbackTrailer = "grpc-retry-pushback-ms"

// RequestFunc returns what to charge for a call of fullMethod, such as "/shop.Orders/Create". A request
// without EndpointIDs exempts the call.
//
// An error or a blank Tenant fails the call: with the error's gRPC status if it has one, and otherwise with
// UNAUTHENTICATED.
type RequestFunc func(ctx context.Context, fullMethod string) (ratelimit.Request, error)

// UnaryServerInterceptor returns an interceptor that charges each unary call to guard.
func UnaryServerInterceptor(guard *ratelimit.Guard, getRequest RequestFunc) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		release, err := admitCall(ctx, guard, getRequest, info.FullMethod)
		if err != nil {
			return nil, err
		}
		defer release()
		return handler(ctx, request)
	}
}

// StreamServerInterceptor returns an interceptor that charges each stream to guard.
func StreamServerInterceptor(guard *ratelimit.Guard, getRequest RequestFunc) grpc.StreamServerInterceptor {
	return func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		release, err := admitCall(stream.Context(), guard, getRequest, info.FullMethod)
		if err != nil {
			return err
		}
		defer release()
		return handler(server, stream)
	}
}

// admitCall charges a call. Its error is a gRPC status.
func admitCall(ctx context.Context, guard *ratelimit.Guard, getRequest RequestFunc, fullMethod string) (release func(), err error) {
	request, err := getRequest(ctx, fullMethod)
	_, isNilOrStatus := status.FromError(err)
	switch {
	case err != nil && isNilOrStatus:
		return nil, err
	case err == nil && len(request.EndpointIDs) == 0:
		return func() {}, nil
	case err != nil || strings.TrimSpace(request.Tenant) == "":
		return nil, status.Error(codes.Unauthenticated, "authentication required")
	}
	decision, release, err := guard.Acquire(ctx, request)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, status.FromContextError(ctx.Err()).Err()
	case err != nil:
		slog.ErrorContext(ctx, "grpclimit: the RequestFunc returned an invalid request", "method", fullMethod, "error", err)
		return nil, status.Error(codes.Internal, "invalid rate limit configuration")
	case !decision.Allowed:
		return nil, rejectCall(ctx, decision)
	}
	return release, nil
}

// rejectCall sets the pushback trailer, and returns the status for a denial.
func rejectCall(ctx context.Context, decision ratelimit.Decision) error {
	denial := status.New(codes.ResourceExhausted, "rate limit exceeded")
	switch {
	case decision.Unavailable():
		denial = status.New(codes.Unavailable, "rate limiter unavailable")
	case decision.Reason == ratelimit.ReasonBlocked:
		denial = status.New(codes.PermissionDenied, "access denied")
	case decision.OverCapacity:
		denial = status.New(codes.ResourceExhausted, "request cost exceeds the rate limit")
	}
	pushbackMS := int64(-1) // a negative value forbids a retry
	if decision.RetryAfter > 0 {
		pushbackMS = (decision.RetryAfter + time.Millisecond - 1).Milliseconds()
		denial, _ = denial.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(decision.RetryAfter)}) // fails only for the code OK
	}
	_ = grpc.SetTrailer(ctx, metadata.Pairs(pushbackTrailer, strconv.FormatInt(pushbackMS, 10))) // the client may have disconnected
	return denial.Err()
}
