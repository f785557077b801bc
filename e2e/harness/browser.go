package harness

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/sentinel/sentinel/internal/testenv"
	"github.com/sentinel/sentinel/internal/testenv/chromium"
)

// Browser is a headless Chromium, which subtests share.
type Browser struct{ ctx context.Context }

// NewBrowser starts a browser, and stops it when the test ends.
func NewBrowser(tb testing.TB) *Browser {
	tb.Helper()
	ctx, stop, err := chromium.Start(testenv.RequireProgram(tb, chromium.Program))
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(stop)
	return &Browser{ctx}
}

// Tab is a browser tab. An uncaught exception or a content security policy violation in its page fails
// the test.
type Tab struct {
	tb      testing.TB
	Context context.Context
}

// Open loads url in a new browser context, which shares no cookies or storage.
func (b *Browser) Open(tb testing.TB, url string) *Tab {
	tb.Helper()
	return openTab(b.ctx, tb, url, chromedp.WithNewBrowserContext())
}

// OpenSiblingTab loads url in a new tab of the same browser context.
func (t *Tab) OpenSiblingTab(url string) *Tab {
	t.tb.Helper()
	return openTab(t.Context, t.tb, url)
}

func openTab(parent context.Context, tb testing.TB, url string, options ...chromedp.ContextOption) *Tab {
	tb.Helper()
	ctx, cancel := chromedp.NewContext(parent, options...)
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for message, err := range messages {
			if err == nil && (message.Type == chromedp.ConsoleException || message.Source == "security") {
				tb.Errorf("browser error: %s (%s:%d)", message.Text, message.URL, message.Line+1)
			}
		}
	}()
	tb.Cleanup(func() {
		cancel()
		<-done
	})
	tab := &Tab{tb, ctx}
	tab.Do(chromedp.EmulateViewport(1280, 900), chromedp.Navigate(url))
	return tab
}

// Do runs actions, each of which must succeed.
func (t *Tab) Do(actions ...chromedp.Action[chromedp.Void]) {
	t.tb.Helper()
	ctx, cancel := context.WithTimeout(t.Context, time.Minute)
	defer cancel()
	if err := chromedp.Do(ctx, actions...); err != nil {
		t.tb.Fatal(err)
	}
}

// Eval returns the awaited value of script as a string. If evaluation fails, for example during a page
// reload, it returns the error message.
func (t *Tab) Eval(script string) string {
	value, err := chromedp.Run(t.Context, chromedp.Evaluate[string]("(async () => String(await ("+script+")))()", chromedp.EvalAwaitPromise))
	if err != nil {
		return err.Error()
	}
	return value
}

// WaitForCondition waits until script evaluates to true.
func (t *Tab) WaitForCondition(script string) {
	t.tb.Helper()
	isTrue := false
	defer func() {
		if !isTrue {
			t.tb.Logf("the page shows:\n%.3000s", t.Text("body"))
		}
	}()
	testenv.WaitUntil(t.tb, script, func() bool {
		isTrue = t.Eval(script) == "true"
		if !isTrue {
			time.Sleep(40 * time.Millisecond) // limits the CPU load of polling
		}
		return isTrue
	})
}

func buildVisibleTextScript(selector string) string {
	return fmt.Sprintf(`[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility()).map((e) => e.innerText).join(' ').replace(/\s+/g, ' ')`, selector)
}

// Text returns the visible text of the elements that match selector, with whitespace collapsed.
func (t *Tab) Text(selector string) string {
	return strings.TrimSpace(t.Eval(buildVisibleTextScript(selector)))
}

// WaitForText waits until the elements that match selector contain each of texts.
func (t *Tab) WaitForText(selector string, texts ...string) {
	t.tb.Helper()
	for _, text := range texts {
		t.WaitForCondition(fmt.Sprintf(`%s.includes(%q)`, buildVisibleTextScript(selector), text))
	}
}

// Click waits until the element that matches selector is visible and enabled, then clicks it.
func (t *Tab) Click(selector string) {
	t.tb.Helper()
	t.WaitForCondition(fmt.Sprintf(`document.querySelector(%q).checkVisibility()`, selector+":not(:disabled)"))
	t.Do(chromedp.Click(chromedp.CSS(selector)))
}

// Type sends a key event for each character of keys.
func (t *Tab) Type(keys string) {
	t.tb.Helper()
	t.Do(chromedp.KeyEvent(keys))
}
