package envoy

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sentinel/sentinel/internal/config/envoyservice"
)

// newResponse returns the response to request, whose checks have their statuses. It ignores
// cfg.ShadowMode.
func newResponse(cfg *envoyservice.Config, request *rateLimitRequest, checks []check) *rateLimitResponse {
	response := &rateLimitResponse{OverallCode: codeOK, Statuses: make([]*descriptorStatus, len(checks))}
	var groups quotaGroups
	var lastDenied *descriptorStatus // excludes descriptors in quota mode
	for i := range checks {
		c := &checks[i]
		response.Statuses[i] = &c.status
		if c.isInQuotaMode(cfg) {
			groups.addCheck(c)
		} else if c.isDenied() {
			lastDenied = &c.status
		}
	}
	if lastDenied != nil || groups.areAllExhausted() {
		response.OverallCode = codeOverLimit
	}
	if cfg.PerUnitHeaders {
		response.ResponseHeadersToAdd = formatPerUnitHeaders(response.Statuses)
	}
	if cfg.ResponseHeaders || cfg.RequestHeaders {
		reported := lastDenied
		if reported == nil {
			reported = findMostRestrictive(response.Statuses, func(*descriptorStatus) bool { return true })
		}
		headers := formatHeaders(cfg.HeaderNames, reported)
		if cfg.ResponseHeaders {
			response.ResponseHeadersToAdd = append(response.ResponseHeadersToAdd, headers...)
		}
		if cfg.RequestHeaders {
			response.RequestHeadersToAdd = headers
		}
	}
	if cfg.DynamicMetadata {
		response.DynamicMetadata = newDynamicMetadata(cfg, request, checks, groups)
	}
	return response
}

// findMostRestrictive considers the statuses that have a limit and that isCandidate accepts. It returns
// the first that is over its limit, or else the first with the fewest remaining requests, or nil.
func findMostRestrictive(statuses []*descriptorStatus, isCandidate func(*descriptorStatus) bool) (found *descriptorStatus) {
	for _, status := range statuses {
		switch {
		case status.GetCurrentLimit() == nil || !isCandidate(status):
		case status.GetCode() == codeOverLimit:
			return status
		case found == nil || status.GetLimitRemaining() < found.GetLimitRemaining():
			found = status
		}
	}
	return found
}

// formatHeaders returns the headers that describe status, or nil if status is nil.
func formatHeaders(names envoyservice.HeaderNames, status *descriptorStatus) []*headerValue {
	if status == nil {
		return nil
	}
	return []*headerValue{
		newHeader(names.Limit, int64(status.GetCurrentLimit().GetRequestsPerUnit())),
		newHeader(names.Remaining, int64(status.GetLimitRemaining())),
		newHeader(names.Reset, status.GetDurationUntilReset().GetSeconds()),
	}
}

// formatPerUnitHeaders returns two headers for each unit in statuses, in order of first occurrence.
func formatPerUnitHeaders(statuses []*descriptorStatus) (headers []*headerValue) {
	var units []timeUnit
	for _, status := range statuses {
		if limit := status.GetCurrentLimit(); limit != nil && !slices.Contains(units, limit.GetUnit()) {
			units = append(units, limit.GetUnit())
		}
	}
	for _, unit := range units {
		status := findMostRestrictive(statuses, func(s *descriptorStatus) bool { return s.GetCurrentLimit().GetUnit() == unit })
		name := unit.String()
		suffix := name[:1] + strings.ToLower(name[1:]) + "s"
		headers = append(headers,
			newHeader("RateLimit-Limit-"+suffix, int64(status.GetCurrentLimit().GetRequestsPerUnit())),
			newHeader("RateLimit-Remaining-"+suffix, int64(status.GetLimitRemaining())))
	}
	return headers
}

func newHeader(name string, value int64) *headerValue {
	return &headerValue{Key: name, Value: strconv.FormatInt(value, 10)}
}
