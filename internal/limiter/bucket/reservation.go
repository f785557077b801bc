package bucket

// Mode is what a store does with a list of charges.
type Mode uint8

// The values of [Mode].
const (
	// ModeTake applies all of the charges or none.
	ModeTake Mode = iota
	// ModePeek applies no charge, and reports whether ModeTake would apply them.
	ModePeek
	// ModeAdjust applies each charge with [Rule.Adjust]. A cost may be negative, and a cost of 0 only
	// updates the bucket's expiry for the charge's rule.
	ModeAdjust
)

// Reservation is a set of charges that can be corrected once. A store keeps a record under ID from the
// time of the charges until the settlement, or until Lifetime has passed without a renewal.
type Reservation struct {
	// ID is a digest of Holds and a random value, so a record exists only for unmodified holds.
	ID       ReservationID
	Lifetime int64 // in microseconds
	Holds    []Hold
}

// ReservationID identifies the record of a [Reservation].
type ReservationID [16]byte

// Hold is the charge of a [Reservation] to one bucket.
type Hold struct {
	// Location is the store's reference to the bucket. It contains no unhashed identity.
	Location string
	Rule     Rule
	// Estimate is the reserved cost, and Cost the cost to settle at, both in requests.
	Estimate, Cost int64
	// ProvisionalCost is charged with an admitted Estimate, whether or not it fits, and is refunded by the
	// settlement. It denies parallel requests while the true cost is unknown.
	ProvisionalCost int64
}

// BuildProvisionalRule returns the rule under which h.ProvisionalCost is charged. A window or quota has no
// capacity in it, because its debt would outlast the time in which the charge is refundable.
func (h *Hold) BuildProvisionalRule() Rule {
	if h.Rule.Window == 0 {
		return h.Rule
	}
	rule := h.Rule
	rule.Capacity = Forever
	return rule
}

// ComputeCorrection returns the units that a settlement first refunds to the bucket of h, and then
// charges to it. A settlement releases a lease, regardless of h.Cost.
func (h *Hold) ComputeCorrection() (refund, excess int64) {
	if h.Rule.Kind == KindConcurrency {
		return h.Rule.SignedUnits(h.Estimate), 0
	}
	return h.Rule.SignedUnits(h.ProvisionalCost + max(0, h.Estimate-h.Cost)), h.Rule.SignedUnits(max(0, h.Cost-h.Estimate))
}
