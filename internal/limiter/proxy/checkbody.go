package proxy

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/sentinel/sentinel/internal/config/ratelimits"
	"github.com/sentinel/sentinel/internal/limiter"
	"github.com/sentinel/sentinel/internal/rawjson"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

const (
	maxCheckCost      = 1<<53 - 1
	maxCheckListBytes = 256 << 10
)

var errMissingReservation = errors.New("reservation: is required; set it to the string that " + reservePath + " returned")

// checkBody is the body of a request to check, reserve or peek.
type checkBody struct {
	requests []limiter.Request
	isList   bool // the body has `checks`
}

var (
	checkKeys     = []string{"endpoint_id", "tenant", "cost", "plan"}
	checkBodyKeys = []string{"endpoint_id", "tenant", "cost", "plan", "checks"}
	settleKeys    = []string{"reservation", "cost", "costs"}
)

// parseObject parses a body that must be a JSON object like example.
func parseObject(body []byte, example string) (rawjson.Value, error) {
	root, err := rawjson.Parse(bytes.TrimPrefix(body, []byte("\uFEFF")))
	if err != nil {
		return root, fmt.Errorf("the body must be a JSON object: %w", err)
	} else if root.Kind() != '{' {
		return root, errors.New("the body must be a JSON object, such as " + example)
	}
	return root, nil
}

// parseMembers calls parseMember for each member of object that is not null. An unknown key is an error,
// since a typo such as "costs" would otherwise be charged a cost of 1.
func parseMembers(object rawjson.Value, keys []string, parseMember func(name string, value rawjson.Value) error) error {
	for _, member := range object.Members() {
		if !slices.Contains(keys, member.Name) {
			name := fmt.Sprintf("%.64s", member.Name)
			return fmt.Errorf("%s: unknown key; %s", name, strictdecode.SuggestName(name, keys))
		}
		if isNull(member.Value) {
			continue
		}
		if err := parseMember(member.Name, member.Value); err != nil {
			return fmt.Errorf("%s: %w", member.Name, err)
		}
	}
	return nil
}

func isNull(value rawjson.Value) bool { return !value.Exists() || value.Kind() == 'n' }

func parseCheckBody(body []byte) (checkBody, error) {
	root, err := parseObject(body, `{"endpoint_id": "api", "tenant": "acme"}`)
	if err != nil {
		return checkBody{}, err
	}
	list := root.Get("checks")
	if isNull(list) {
		request, err := parseCheck(root, checkBodyKeys)
		return checkBody{requests: []limiter.Request{request}}, err
	}
	err = parseMembers(root, checkBodyKeys, func(name string, _ rawjson.Value) error {
		if name != "checks" {
			return errors.New("cannot be combined with checks; set it in each item")
		}
		return nil
	})
	if err != nil {
		return checkBody{}, err
	}
	requests, err := parseCheckList(list)
	return checkBody{requests: requests, isList: true}, err
}

func parseCheckList(list rawjson.Value) ([]limiter.Request, error) {
	var items []rawjson.Value
	if list.Kind() == '[' && len(list.Bytes()) <= maxCheckListBytes {
		items = list.Items()
	}
	if len(items) == 0 || len(items) > ratelimits.MaxEndpoints {
		return nil, fmt.Errorf("checks: must be a list of 1 to %d objects, of at most %d bytes in total", ratelimits.MaxEndpoints, maxCheckListBytes)
	}
	requests := make([]limiter.Request, len(items))
	for i, item := range items {
		if item.Kind() != '{' {
			return nil, fmt.Errorf("checks[%d]: must be an object with endpoint_id and tenant", i)
		}
		var err error
		if requests[i], err = parseCheck(item, checkKeys); err != nil {
			return nil, fmt.Errorf("checks[%d].%w", i, err)
		}
	}
	return requests, nil
}

func parseCheck(object rawjson.Value, keys []string) (limiter.Request, error) {
	request := limiter.Request{Cost: 1}
	err := parseMembers(object, keys, func(name string, value rawjson.Value) (err error) {
		switch name {
		case "endpoint_id":
			request.EndpointIDs, err = parseNames(value)
		case "tenant":
			request.Tenant, err = parseName(value)
		case "plan":
			request.Plan, err = parseName(value)
		case "cost":
			request.Cost, err = parseCost(value, 1, maxCheckCost)
		}
		return err
	})
	if err == nil && len(request.EndpointIDs) == 0 {
		err = errors.New("endpoint_id: is required; set it to an endpoint ID or a list of endpoint IDs")
	}
	return request, err
}

func parseSettleBody(body []byte) (reservation string, settlement limiter.Settlement, err error) {
	root, err := parseObject(body, `{"reservation": "…", "cost": 120}`)
	if err != nil {
		return "", settlement, err
	}
	err = parseMembers(root, settleKeys, func(name string, value rawjson.Value) (err error) {
		switch name {
		case "reservation":
			reservation, _ = value.Text()
		case "cost":
			settlement.Cost = new(int64)
			*settlement.Cost, err = parseCost(value, 0, limiter.MaxSettledCost)
		case "costs":
			settlement.Costs, err = parseCosts(value)
		}
		return err
	})
	if err == nil && reservation == "" {
		err = errMissingReservation
	}
	return reservation, settlement, err
}

func parseRenewBody(body []byte) (reservation string, err error) {
	root, err := parseObject(body, `{"reservation": "…"}`)
	if err != nil {
		return "", err
	}
	err = parseMembers(root, []string{"reservation"}, func(_ string, value rawjson.Value) error {
		reservation, _ = value.Text()
		return nil
	})
	if err == nil && reservation == "" {
		err = errMissingReservation
	}
	return reservation, err
}

func parseCosts(object rawjson.Value) (map[string]int64, error) {
	if object.Kind() != '{' || len(object.Members()) > ratelimits.MaxEndpoints {
		return nil, fmt.Errorf("must be an object with the costs of up to %d endpoint IDs", ratelimits.MaxEndpoints)
	}
	costs := map[string]int64{}
	for _, member := range object.Members() {
		if len(member.Name) > maxNameBytes {
			return nil, fmt.Errorf("an endpoint ID must be at most %d bytes", maxNameBytes)
		}
		cost, err := parseCost(member.Value, 0, limiter.MaxSettledCost)
		if err != nil {
			return nil, fmt.Errorf("%.64s: %w", member.Name, err)
		}
		costs[member.Name] = cost
	}
	return costs, nil
}

func parseName(value rawjson.Value) (string, error) {
	name, ok := value.Text()
	if !ok || len(name) > maxNameBytes {
		return "", fmt.Errorf("must be a string of at most %d bytes", maxNameBytes)
	}
	return name, nil
}

func parseNames(value rawjson.Value) ([]string, error) {
	items := []rawjson.Value{value}
	if value.Kind() == '[' && len(value.Bytes()) <= ratelimits.MaxEndpoints*maxNameBytes {
		items = value.Items()
	}
	names := make([]string, len(items))
	for i, item := range items {
		var err error
		if names[i], err = parseName(item); err != nil {
			return nil, fmt.Errorf("%w, or a list of up to %d such strings", err, ratelimits.MaxEndpoints)
		}
	}
	return names, nil
}

// parseCost accepts an integral float such as 2.0, which is how some languages encode a computed
// integer.
func parseCost(value rawjson.Value, minimum, maximum int64) (int64, error) {
	cost, err := strconv.ParseFloat(value.String(), 64)
	if err != nil || cost < float64(minimum) || cost > float64(maximum) || cost != math.Trunc(cost) {
		return 0, fmt.Errorf("must be an integer from %d to %d", minimum, maximum)
	}
	return int64(cost), nil
}
