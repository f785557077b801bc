package envoy

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/sentinel/sentinel/internal/config/envoyservice"
)

type structFields = map[string]*structpb.Value

func newStructValue(fields structFields) *structpb.Value {
	return structpb.NewStructValue(&structpb.Struct{Fields: fields})
}

func newListValue(values []*structpb.Value) *structpb.Value {
	return structpb.NewListValue(&structpb.ListValue{Values: values})
}

// newDynamicMetadata describes request, and the rules and backends that still have capacity.
func newDynamicMetadata(cfg *envoyservice.Config, request *rateLimitRequest, checks []check, groups quotaGroups) *structpb.Struct {
	var descriptors, backends []*structpb.Value
	var ruleMetadata structFields
	listedModels := []backendModel{{}} // a descriptor without a backend and model is not listed
	for i := range checks {
		c := &checks[i]
		descriptors = append(descriptors, describeDescriptor(c.descriptor))
		isUnlimited := c.rule != nil && c.rule.limit == nil
		if isUnlimited || c.isDenied() || c.isInQuotaMode(cfg) && groups[getQuotaGroup(c.descriptor)] {
			continue
		}
		if c.rule != nil {
			ruleMetadata = mergeFields(ruleMetadata, c.rule.metadata.GetFields())
		}
		if found := findBackendModel(c.descriptor); !slices.Contains(listedModels, found) {
			listedModels = append(listedModels, found)
			backends = append(backends, newStructValue(structFields{
				backendKey: structpb.NewStringValue(found.backend), modelKey: structpb.NewStringValue(found.model),
			}))
		}
	}
	fields := structFields{"domain": structpb.NewStringValue(request.GetDomain()), "descriptors": newListValue(descriptors)}
	if hits := request.GetHitsAddend(); hits != 0 {
		fields["hitsAddend"] = structpb.NewNumberValue(float64(hits))
	}
	if len(ruleMetadata) > 0 {
		fields["metadata"] = newStructValue(ruleMetadata)
	}
	if len(groups) > 0 {
		fields["passedBackends"] = newListValue(backends)
	}
	return &structpb.Struct{Fields: fields}
}

func describeDescriptor(d *descriptor) *structpb.Value {
	var entries []*structpb.Value
	for _, e := range d.GetEntries() {
		entries = append(entries, structpb.NewStringValue(e.GetKey()+"="+e.GetValue()))
	}
	fields := structFields{"entries": newListValue(entries)}
	if override := d.GetLimit(); override != nil {
		fields["limit"] = structpb.NewStringValue(override.String())
	}
	if hits := d.GetHitsAddend(); hits != nil {
		fields["hitsAddend"] = structpb.NewNumberValue(float64(hits.GetValue()))
	}
	return newStructValue(fields)
}

// mergeFields returns the recursive union of first and second, and modifies neither. On a conflict, first
// has precedence.
func mergeFields(first, second structFields) structFields {
	merged := structFields{}
	maps.Copy(merged, second)
	for key, value := range first {
		if value.GetStructValue() != nil {
			value = newStructValue(mergeFields(value.GetStructValue().GetFields(), second[key].GetStructValue().GetFields()))
		}
		merged[key] = value
	}
	return merged
}
