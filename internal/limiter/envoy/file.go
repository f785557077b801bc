package envoy

import (
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/sentinel/sentinel/internal/strictdecode"
)

// domainFile is a configuration file of envoyproxy/ratelimit.
type domainFile struct {
	Domain      scalarText       `key:"domain"`
	Descriptors []descriptorItem `key:"descriptors"`
}

type descriptorItem struct {
	Key            scalarText       `key:"key"`
	Value          scalarText       `key:"value"`
	RateLimit      *rateLimitItem   `key:"rate_limit"`
	Descriptors    []descriptorItem `key:"descriptors"`
	ShadowMode     yaml11Bool       `key:"shadow_mode"`
	QuotaMode      yaml11Bool       `key:"quota_mode"`
	ShareThreshold yaml11Bool       `key:"share_threshold"`
	DetailedMetric yaml11Bool       `key:"detailed_metric"`
	ValueToMetric  yaml11Bool       `key:"value_to_metric"`
	Metadata       metadataMapping  `key:"metadata"`
}

type rateLimitItem struct {
	Name            scalarText `key:"name"`
	Unit            string     `key:"unit"`
	RequestsPerUnit int64      `key:"requests_per_unit"`
	Unlimited       yaml11Bool `key:"unlimited"`
	Replaces        []struct {
		Name scalarText `key:"name"`
	} `key:"replaces"`
}

// scalarText is any scalar as it is written, so that `value: True` matches the text "True".
type scalarText string

// UnmarshalStrict implements [strictdecode.Unmarshaler].
func (s *scalarText) UnmarshalStrict(at strictdecode.Value) {
	at.Decode(new(strictdecode.Scalar)) // rejects a list or a mapping
	*s = scalarText(at.Text())
}

// yaml11Bool is a boolean of YAML 1.1, the version that envoyproxy/ratelimit reads.
type yaml11Bool bool

// UnmarshalStrict implements [strictdecode.Unmarshaler].
func (b *yaml11Bool) UnmarshalStrict(at strictdecode.Value) {
	switch strings.ToLower(at.Text()) {
	case "yes", "y", "on":
		*b = true
	case "no", "n", "off":
		*b = false
	default:
		at.Decode((*bool)(b))
	}
}

// metadataMapping is a mapping with arbitrary content.
type metadataMapping struct{ *structpb.Struct }

// UnmarshalStrict implements [strictdecode.Unmarshaler].
func (m *metadataMapping) UnmarshalStrict(at strictdecode.Value) {
	m.Struct = toProtoValue(at).GetStructValue()
	if m.Struct == nil {
		at.Errorf("must be a mapping, not %s", at.Kind())
	}
}

func toProtoValue(at strictdecode.Value) *structpb.Value {
	switch at.Kind() {
	case strictdecode.Bool:
		return structpb.NewBoolValue(strings.EqualFold(at.Text(), "true"))
	case strictdecode.Numeric:
		var text strictdecode.Number
		at.Decode(&text)
		number, err := strconv.ParseFloat(string(text), 64)
		if err != nil {
			at.Errorf("is too large")
		}
		return structpb.NewNumberValue(number)
	case strictdecode.String:
		return structpb.NewStringValue(at.Text())
	case strictdecode.List:
		list := &structpb.ListValue{}
		for _, item := range at.Items() {
			list.Values = append(list.Values, toProtoValue(item))
		}
		return structpb.NewListValue(list)
	case strictdecode.Mapping:
		fields := structFields{}
		for key, member := range at.Members() {
			fields[key] = toProtoValue(member)
		}
		return newStructValue(fields)
	}
	return structpb.NewNullValue()
}
