package proxy

import (
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/sentinel/sentinel/internal/config/reverseproxy"
	"github.com/sentinel/sentinel/internal/limiter/httplimit"
	"github.com/sentinel/sentinel/internal/limiter/llmusage"
)

// metering is how a route charges its policies, if they do not all get one fixed cost.
type metering struct {
	rules    httplimit.ChargeRules
	costFrom reverseproxy.CostSource
}

func (c *routeCharge) getMetering() metering {
	if c.metering == nil {
		return metering{}
	}
	return *c.metering
}

// mergeMetering sets c.metering for a request that also matches the route of other. If the two routes
// disagree on where the cost is reported, or whether it is, no report is read and max_cost applies.
func (c *routeCharge) mergeMetering(other *routeCharge) {
	if len(other.endpoints) == 0 || c.metering == other.metering {
		return
	}
	if len(c.endpoints) == 0 {
		c.metering = other.metering
		return
	}
	merged, isConsistent := &metering{rules: httplimit.ChargeRules{}}, true
	for _, charge := range []*routeCharge{c, other} {
		source := charge.getMetering()
		for _, e := range charge.endpoints {
			rule := source.rules.GetRule(e.ID, charge.cost)
			if existing, exists := merged.rules[e.ID]; exists {
				isConsistent = isConsistent && (existing.MaxCost > 0) == (rule.MaxCost > 0)
				rule = rule.MergeRule(existing)
			}
			merged.rules[e.ID] = rule
		}
		if source.costFrom != "" {
			isConsistent = isConsistent && (merged.costFrom == "" || merged.costFrom == source.costFrom)
			merged.costFrom = source.costFrom
		}
	}
	if !isConsistent {
		merged.costFrom = ""
	}
	c.metering = merged
}

// responseSettler settles the reservation of a proxied request. It settles before the end of the response
// is forwarded, so that the client's next request finds the corrected balance.
type responseSettler struct {
	reservation *httplimit.Reservation
	costFrom    reverseproxy.CostSource

	response    *http.Response // nil until the upstream responds
	body        io.ReadCloser  // the upstream's body
	parser      *llmusage.BodyParser
	unreadBytes int64 // of the declared Content-Length; negative if there is none
}

// observeResponse settles if the header of response determines the result, and otherwise makes the
// settlement follow its body.
func (s *responseSettler) observeResponse(response *http.Response) {
	s.response = response
	if response.StatusCode == http.StatusSwitchingProtocols {
		return // the handler settles when the tunnel closes
	}
	// A range could start at text that the model wrote.
	if s.costFrom == reverseproxy.LLMUsage && response.StatusCode != http.StatusPartialContent {
		s.parser = llmusage.NewBodyParser(response.Header)
	}
	costHeader := s.costFrom.HeaderName()
	_, announcesCostTrailer := response.Trailer[costHeader]
	awaitsTrailer := isGRPC(response.Request) || announcesCostTrailer || costHeader != "" && len(response.Header[costHeader]) == 0
	hasBody := response.ContentLength != 0 && response.Request.Method != http.MethodHead
	if !hasBody || s.parser == nil && !awaitsTrailer && !s.reservation.HasLease() {
		s.settleResponse(false)
		return
	}
	s.body, s.unreadBytes, response.Body = response.Body, response.ContentLength, s
}

// Read reads the upstream's body.
func (s *responseSettler) Read(buffer []byte) (int, error) {
	n, err := s.body.Read(buffer)
	isDone := s.parser != nil && s.parser.Parse(buffer[:n])
	s.unreadBytes -= int64(n)
	reachedEOF := errors.Is(err, io.EOF) || n > 0 && s.unreadBytes == 0
	if isDone || reachedEOF {
		s.settleResponse(reachedEOF)
	}
	return n, err
}

// Close closes the upstream's body.
func (s *responseSettler) Close() error { return s.body.Close() }

// settleResponse settles with what has been read. It does nothing if the reservation is settled.
func (s *responseSettler) settleResponse(reachedEOF bool) {
	usage := httplimit.Usage{Basis: httplimit.CostMissing}
	if s.response != nil {
		usage.Status = getResponseStatus(s.response)
		cost, isReported := s.readCost(reachedEOF)
		usage.Cost = cost
		if isReported {
			usage.Basis = httplimit.CostReported
		}
		// A gRPC error in the trailers may follow any amount of output.
		usage.HasFailed = s.response.StatusCode >= http.StatusMultipleChoices || usage.Status > http.StatusOK && len(s.response.Header[grpcStatusHeader]) > 0
	}
	s.reservation.Settle(usage)
}

func (s *responseSettler) readCost(reachedEOF bool) (cost int64, isReported bool) {
	if s.parser != nil {
		return s.parser.Finish(reachedEOF)
	}
	name := s.costFrom.HeaderName()
	values, isTrailer := s.response.Trailer[name]
	if !isTrailer {
		values = s.response.Header[name]
	}
	if len(values) != 1 {
		return 0, false
	}
	return llmusage.ParseCount(values[0])
}

// observeFailure settles a request r that got no response because of err.
func (s *responseSettler) observeFailure(r *http.Request, err error) {
	network, isNetworkError := errors.AsType[*net.OpError](err)
	switch {
	case isNetworkError && network.Op == "dial":
		s.reservation.Settle(httplimit.Usage{Status: http.StatusBadGateway, Basis: httplimit.CostReported})
	case r.Context().Err() == nil:
		s.reservation.Settle(httplimit.Usage{}) // the upstream may have processed the request
	default:
		s.settleResponse(false)
	}
}

// getResponseStatus returns the status that count_on is compared with, or zero if it is unknown. For a
// gRPC call, that is the HTTP equivalent of its code.
func getResponseStatus(response *http.Response) int {
	if response.StatusCode != http.StatusOK || !isGRPC(response.Request) {
		return response.StatusCode
	}
	switch grpcCode(response.Header.Get(grpcStatusHeader) + response.Trailer.Get(grpcStatusHeader)) {
	case grpcOK:
		return http.StatusOK
	case grpcInvalidArgument:
		return http.StatusBadRequest
	case grpcUnauthenticated:
		return http.StatusUnauthorized
	case grpcPermissionDenied:
		return http.StatusForbidden
	case grpcNotFound:
		return http.StatusNotFound
	case grpcResourceExhausted:
		return http.StatusTooManyRequests
	}
	return 0 // a client can cause other codes, as with a short deadline
}
