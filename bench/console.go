package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/sentinel/sentinel/internal/testenv/chromium"
	"github.com/sentinel/sentinel/internal/testenv/postgresserver"
)

// runConsoleSuite opens each console page in Chromium, with a small and a large store on each database.
func runConsoleSuite(b *bench) error {
	postgres, err := postgresserver.Start("fsync=off")
	if err != nil {
		return fmt.Errorf("starting PostgreSQL, which scripts/test installs: %w", err)
	}
	defer postgres.Close()
	return b.withHistories(newObservation, func(histories []history) error {
		for _, h := range histories {
			if err := h.addConsoleRecords(b.ctx); err != nil {
				return err
			}
		}
		if err := serveHistories(histories, func(servers []historyServer) error { return b.measureConsole("SQLite", servers) }); err != nil {
			return err
		}
		for i := range histories {
			if err := histories[i].copyToPostgres(postgres); err != nil {
				return err
			}
		}
		return serveHistories(histories, func(servers []historyServer) error { return b.measureConsole("PostgreSQL", servers) })
	})
}

func (b *bench) measureConsole(database string, servers []historyServer) error {
	browser, stop, err := chromium.Start(chromium.Program)
	if err != nil {
		return fmt.Errorf("starting Chromium, which scripts/test installs: %w", err)
	}
	defer stop()
	var tabs []consoleTab
	for _, server := range servers {
		ctx, closeTab := chromedp.NewContext(browser, chromedp.WithNewBrowserContext())
		defer closeTab()
		signIn := chromedp.Navigate("http://" + server.address + "/#token=" + operatorToken)
		if err := chromedp.Do(ctx, chromedp.EmulateViewport(1280, 900), signIn, chromedp.WaitVisible(chromedp.CSS("nav"))); err != nil {
			return err
		}
		tabs = append(tabs, consoleTab{ctx, server.history})
	}

	printTable("Milliseconds until a page of the console is laid out, on "+database, "Page", "1,000 events", "1,000,000 events", "Small ÷ large")
	for _, page := range consolePages {
		if !b.isRowSelected(page.name) {
			continue
		}
		open := func(tab consoleTab) candidate {
			return candidate{page.name, func(int) error { return tab.openPage(page) }}
		}
		rates, err := b.compareRates(1, open(tabs[0]), open(tabs[1]))
		if err != nil {
			return err
		}
		printRow(page.name, fmt.Sprintf("%.1f", 1000/rates[0]), fmt.Sprintf("%.1f", 1000/rates[1]), formatRatio(rates[1], rates[0], 0))
	}
	return nil
}

// consolePage is a row of the suite.
type consolePage struct {
	name string
	// path follows #/ in the URL, with the placeholders of [consoleTab.openPage]. If it is empty, the console is reloaded.
	path string
	// selector matches an element that is laid out once the page has its data.
	selector string
}

const (
	rowSelector      = "tbody tr"
	noMatchSelector  = ".empty"
	timelineSelector = ".timeline li"
)

// consolePages has each page, and for each filter the case that selects the fewest rows.
var consolePages = []consolePage{
	{"First load, to Approvals", "", ".detail-pane .card"},
	{"Runs", "runs?tenant=", rowSelector},
	{"Runs of one tenant", "runs?tenant=tasks", rowSelector},
	{"Runs of one user that are tainted", "runs?user=user7@corp.example&taint=tainted", noMatchSelector},
	{"Runs that failed", "runs?status=failed", noMatchSelector},
	{"Runs that were reset", "runs?status=reset", noMatchSelector},
	{"Runs that are tainted", "runs?taint=tainted", rowSelector},
	{"Runs, search without a match", "runs?search=absent", noMatchSelector},
	{"A run by its short id", "runs/SHORT_ID", timelineSelector},
	{"The longest run, newest events", "runs/BUSY_RUN", timelineSelector},
	{"The longest run, where it was tainted", "runs/BUSY_RUN?at=TAINT", ".highlighted"},
	{"The oldest task", "runs/FIRST_TASK", timelineSelector},
	{"Grants", "grants", rowSelector},
	{"Grants with the scope always", "grants?scope=always", noMatchSelector},
	{"Grants, search without a match", "grants?search=absent", noMatchSelector},
	{"Users", "users", rowSelector},
	{"Users, search without a match", "users?search=absent", noMatchSelector},
	{"Observe report", "observe", ".report"},
	{"Observe report of one tenant", "observe?tenant=busy", ".report"},
	{"Tools", "tools", rowSelector},
	{"Limits", "limits", "main:has(.tile):has(.chart) .usage " + rowSelector},
	{"API keys", "limits/keys", rowSelector},
	{"API keys, search without a match", "limits/keys?search=absent", noMatchSelector},
	{"Overrides", "limits/overrides", rowSelector},
	{"Overrides of one tenant", "limits/overrides?tenant=customer-7", rowSelector},
	{"Connections", "connections", noMatchSelector},
}

// consoleTab is a browser tab that is signed in to one Sentinel instance.
type consoleTab struct {
	ctx    context.Context
	record history
}

// openPage navigates to page, and waits until it is laid out.
func (t consoleTab) openPage(page consolePage) error {
	if page.path == "" {
		return t.waitForSelector(page.selector, "", chromedp.Reload())
	}
	h := t.record
	path := strings.NewReplacer("SHORT_ID", h.firstTask[:8], "FIRST_TASK", h.firstTask, "BUSY_RUN", h.busyRun, "TAINT", fmt.Sprint(h.taint)).Replace(page.path)
	return t.waitForSelector(page.selector, fmt.Sprintf(`history.replaceState(null, '', '#/%s'); dispatchEvent(new Event('hashchange'))`, path))
}

// waitForSelector runs actions and script, and waits until an element matching selector is laid out.
func (t consoleTab) waitForSelector(selector, script string, actions ...chromedp.Action[chromedp.Void]) error {
	ctx, cancel := context.WithTimeout(t.ctx, 30*time.Second)
	defer cancel()
	return chromedp.Do(ctx, append(actions, chromedp.Evaluate[chromedp.Void](fmt.Sprintf(`new Promise((resolve) => {
		%s;
		const look = () => document.querySelector(%q)?.offsetHeight && (observer.disconnect(), resolve());
		const observer = new MutationObserver(look);
		observer.observe(document, {subtree: true, childList: true, attributes: true});
		look();
	})`, script, selector), chromedp.EvalAwaitPromise))...)
}
