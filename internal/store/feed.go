package store

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sentinel/sentinel/internal/account"
	"github.com/sentinel/sentinel/internal/engine/audit"
)

const (
	tailLength = 4096
	// feedBatchDelay batches events under load, which limits the reads that followers cause.
	feedBatchDelay = 10 * time.Millisecond
	// feedPollInterval is how often the feed polls for other processes' events.
	feedPollInterval = 200 * time.Millisecond
)

// Feed fans out the newest events from one reader to any number of followers. A slow follower reads
// from the store instead, so it does not block other followers.
type Feed struct {
	store         *Store
	followers     atomic.Int64
	followerAdded chan struct{}
	tail          atomic.Pointer[tail]
}

// tail is an immutable snapshot of the events with ids in (from, through].
type tail struct {
	from, through int64
	events        []audit.Event
	replaced      chan struct{}
}

// NewFeed returns a feed of the store's events, which runs until ctx ends. Its reader goroutine is
// added to group.
func (s *Store) NewFeed(ctx context.Context, group *sync.WaitGroup) *Feed {
	feed := &Feed{store: s, followerAdded: make(chan struct{}, 1)}
	feed.tail.Store(&tail{replaced: make(chan struct{})})
	group.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-feed.followerAdded:
				feed.pollEvents(ctx)
			}
		}
	})
	return feed
}

// pollEvents updates the tail while the feed has followers.
func (f *Feed) pollEvents(ctx context.Context) {
	for stale := true; f.followers.Load() > 0 && ctx.Err() == nil; {
		var more bool
		if stale {
			stale = !f.resetTail(ctx)
		} else if more, stale = f.extendTail(ctx); more {
			continue
		}
		time.Sleep(feedBatchDelay)
		select {
		case <-f.store.writer.eventsCommitted:
		case <-time.After(feedPollInterval):
		case <-ctx.Done():
		}
	}
}

func (f *Feed) resetTail(ctx context.Context) (ok bool) {
	if f.store.sequenceBeforeRead(ctx) != nil {
		return false
	}
	bounds, _, err := readChainBounds(f.store.newReader(ctx))
	if err == nil {
		f.replaceTail(tail{from: bounds.Head.EventID, through: bounds.Head.EventID})
	}
	return err == nil
}

func (f *Feed) extendTail(ctx context.Context) (more, failed bool) {
	old := f.tail.Load()
	page, err := f.store.ListEvents(ctx, EventQuery{Since: old.through, Limit: MaxPageSize})
	if err == nil && page.NextSince > old.through {
		kept := old.events[max(0, len(old.events)+len(page.Events)-tailLength):]
		from := old.from
		if len(kept) < len(old.events) {
			from = kept[0].ID - 1
		}
		f.replaceTail(tail{from: from, through: page.NextSince, events: append(kept, page.Events...)})
	}
	return page.Truncated, err != nil
}

func (f *Feed) replaceTail(next tail) {
	next.replaced = make(chan struct{})
	close(f.tail.Swap(&next).replaced)
}

// Follow sends the events that query selects, without gaps or duplicates, until ctx ends or send
// fails. It also calls send with no events at each tick.
func (f *Feed) Follow(ctx context.Context, query EventQuery, tick <-chan time.Time, send func([]audit.Event) error) error {
	f.followers.Add(1)
	defer f.followers.Add(-1)
	trySignal(f.followerAdded)
	query.Limit = MaxPageSize
	for {
		tail := f.tail.Load()
		ready := tail.replaced
		if query.Since < tail.through {
			ready = alwaysReady
		}
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
			if err := send(nil); err != nil {
				return err
			}
		case <-ready:
			page, err := f.readPage(ctx, query)
			if err != nil && ctx.Err() != nil {
				return nil
			}
			if err == nil && len(page.Events) > 0 {
				err = send(page.Events)
			}
			if err != nil {
				return err
			}
			query.Since = page.NextSince
		}
	}
}

var alwaysReady = func() chan struct{} {
	ready := make(chan struct{})
	close(ready)
	return ready
}()

func (f *Feed) readPage(ctx context.Context, query EventQuery) (Page, error) {
	tail := f.tail.Load()
	if query.Since < tail.from {
		return f.store.ListEvents(ctx, query)
	}
	page := Page{NextSince: max(query.Since, tail.through)}
	for i := len(tail.events) - 1; i >= 0 && tail.events[i].ID > query.Since; i-- {
		if event := tail.events[i]; query.matchesEvent(event) {
			page.Events = append(page.Events, event)
		}
	}
	slices.Reverse(page.Events)
	return page, nil
}

func (q EventQuery) matchesEvent(event audit.Event) bool {
	filter, owner := account.ID{Tenant: q.Tenant, User: q.User}, account.ID{Tenant: event.Tenant, User: event.User}
	return filter.Includes(owner) && (q.RunID == "" || q.RunID == event.RunID)
}
