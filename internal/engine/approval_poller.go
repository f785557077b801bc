package engine

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sentinel/sentinel/internal/engine/run"
	"github.com/sentinel/sentinel/internal/store"
)

// approvalPollInterval bounds the delay before a waiting call reads a resolution that any process
// stored.
const approvalPollInterval = 100 * time.Millisecond

// approvalStatus is the result of one read of an approval.
type approvalStatus struct {
	exists          bool
	resolution      run.Resolution
	operatorOnline  bool
	requesterOnline bool
	err             error
}

func (s approvalStatus) isPending() bool { return s.err == nil && s.resolution == run.Pending }

// approvalPoller reads the approvals of all waiting calls in one loop, which runs only
// while it has a subscriber.
type approvalPoller struct {
	store         *store.Store
	hasRequesters bool // whether users may resolve their own approvals

	mu          sync.Mutex
	subscribers map[chan approvalStatus]string // values are approval ids
	isRunning   bool
}

func newApprovalPoller(store *store.Store, hasRequesters bool) *approvalPoller {
	return &approvalPoller{store: store, hasRequesters: hasRequesters, subscribers: map[chan approvalStatus]string{}}
}

// subscribe delivers the status of approvalID after each poll, until unsubscribe is called.
func (p *approvalPoller) subscribe(approvalID string) (updates <-chan approvalStatus, unsubscribe func()) {
	channel := make(chan approvalStatus, 1)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.subscribers[channel] = approvalID
	if !p.isRunning {
		p.isRunning = true
		go p.runPollLoop()
	}
	return channel, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.subscribers, channel)
	}
}

func (p *approvalPoller) runPollLoop() {
	for {
		time.Sleep(approvalPollInterval)
		p.mu.Lock()
		subscribers := maps.Clone(p.subscribers)
		p.isRunning = len(subscribers) > 0
		p.mu.Unlock()
		if len(subscribers) == 0 {
			return
		}
		statuses := p.readStatuses(context.Background(), slices.Collect(maps.Values(subscribers)))
		for channel, id := range subscribers {
			select {
			case channel <- statuses[id]:
			default: // the subscriber has yet to read the previous status
			}
		}
	}
}

func (p *approvalPoller) readStatus(ctx context.Context, approvalID string) approvalStatus {
	return p.readStatuses(ctx, []string{approvalID})[approvalID]
}

// readStatuses returns a status for each of approvalIDs.
func (p *approvalPoller) readStatuses(ctx context.Context, approvalIDs []string) map[string]approvalStatus {
	resolutions, err := p.store.ReadResolutions(ctx, approvalIDs)
	operatorOnline := false
	if err == nil {
		operatorOnline, err = p.store.IsApproverOnline(ctx)
	}
	var idsWithRequester []string
	if err == nil && p.hasRequesters {
		idsWithRequester, err = p.store.ListApprovalsWithRequesterOnline(ctx)
		slices.Sort(idsWithRequester)
	}
	statuses := make(map[string]approvalStatus, len(approvalIDs))
	for _, id := range approvalIDs {
		resolution, exists := resolutions[id]
		_, requesterOnline := slices.BinarySearch(idsWithRequester, id)
		statuses[id] = approvalStatus{exists: exists, resolution: resolution, operatorOnline: operatorOnline, requesterOnline: requesterOnline, err: err}
	}
	return statuses
}
