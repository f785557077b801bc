// Package chromium starts a headless browser for tests and benchmarks.
package chromium

import (
	"context"
	"os"

	"github.com/chromedp/chromedp"
)

// Program is Chromium without its user interface, which the full browser renders for each window even when headless.
const Program = "chromium-headless-shell"

// Start returns the context of a browser with an empty profile, from which
// [chromedp.NewContext] opens tabs.
func Start(program string) (browser context.Context, stop func(), err error) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.IgnoreCertErrors,                      // the loopback servers of tests have self-signed certificates
		chromedp.Flag("no-sandbox", os.Geteuid() == 0)) // Chromium cannot start as root with the sandbox enabled
	allocator, free := chromedp.NewExecAllocator(context.Background(), options...)
	browser, cancel := chromedp.NewContext(allocator)
	stop = func() {
		cancel()
		free()
	}
	if err := chromedp.Do(browser); err != nil {
		stop()
		return nil, nil, err
	}
	return browser, stop, nil
}
