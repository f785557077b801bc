package client

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"
	"sync"
)

// The limits on one session's cookies are the minimums of RFC 6265, section 6.1.
const (
	maxCookieCount = 50
	maxCookieBytes = 4096
)

// cookieStore contains one session's cookies, such as a load balancer's affinity cookie.
type cookieStore struct {
	mu   sync.RWMutex
	jar  *cookiejar.Jar // nil until the first cookie
	keys map[cookieKey]bool
}

type cookieKey struct{ name, domain, path string }

// storeCookies stores the cookies in setCookieLines, except those that exceed the cookie limits.
func (s *cookieStore) storeCookies(address *url.URL, setCookieLines []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.jar == nil {
		s.jar, _ = cookiejar.New(nil) // New never returns an error
		s.keys = map[cookieKey]bool{}
	}
	for _, line := range setCookieLines {
		cookie, err := http.ParseSetCookie(line)
		if err != nil || len(line) > maxCookieBytes {
			continue
		}
		if key := (cookieKey{cookie.Name, cookie.Domain, cookie.Path}); s.keys[key] || len(s.keys) < maxCookieCount {
			s.keys[key] = true
			s.jar.SetCookies(address, []*http.Cookie{cookie})
		}
	}
}

// setHeader sets the Cookie header to configuredPairs and the stored cookies for address that have
// other names. It leaves header unchanged if there are no such pairs or cookies.
func (s *cookieStore) setHeader(header http.Header, address *url.URL, configuredPairs []string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	pairs := slices.Clip(configuredPairs)
	if s.jar != nil {
		for _, cookie := range s.jar.Cookies(address) {
			hasSameName := func(pair string) bool { return strings.HasPrefix(pair, cookie.Name+"=") }
			if !slices.ContainsFunc(configuredPairs, hasSameName) {
				pairs = append(pairs, cookie.String())
			}
		}
	}
	if len(pairs) > 0 {
		header.Set("Cookie", strings.Join(pairs, "; "))
	}
}

// saveCookies stores the cookies that response sets. A shared connection must not send one account's
// cookie with another account's request, so it stores cookies only if Config.Shared is set and
// hasCallerData is false.
func (t *streamableTransport) saveCookies(response *httpResponse, hasCallerData bool) {
	lines := response.Header["Set-Cookie"]
	if len(lines) == 0 {
		return
	}
	server := t.session.server
	server.setsCookies.Store(true)
	if t.session.conn.owner != sharedAccount || server.config.Shared && !hasCallerData {
		t.cookies.storeCookies(t.remote.address, lines)
	}
}
