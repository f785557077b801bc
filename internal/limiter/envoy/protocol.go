package envoy

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	servicev3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
)

// Short names for the generated types. The service's package imports the other two packages. Each further
// proto package would add to the start-up time of every command.
type (
	rateLimitRequest  = servicev3.RateLimitRequest
	rateLimitResponse = servicev3.RateLimitResponse
	descriptor        = commonv3.RateLimitDescriptor
	descriptorEntry   = commonv3.RateLimitDescriptor_Entry
	descriptorStatus  = servicev3.RateLimitResponse_DescriptorStatus
	rateLimit         = servicev3.RateLimitResponse_RateLimit
	timeUnit          = servicev3.RateLimitResponse_RateLimit_Unit
	headerValue       = corev3.HeaderValue
)

const (
	codeOK        = servicev3.RateLimitResponse_OK
	codeOverLimit = servicev3.RateLimitResponse_OVER_LIMIT
)
