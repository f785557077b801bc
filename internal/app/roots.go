package app

import (
	"context"
	"log/slog"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/config"
	"github.com/sentinel/sentinel/internal/mcp"
	"github.com/sentinel/sentinel/internal/rawjson"
)

// rootGuard removes client roots that contain the data directory. The same restriction applies to a
// tool server's directory arguments.
type rootGuard struct {
	cfg     *config.Config
	logger  *slog.Logger
	history *rootHistory
}

// filterRoots returns a roots/list result without the forbidden roots. It returns any other result
// unchanged.
func (g rootGuard) filterRoots(result rawjson.Value) rawjson.Value {
	if _, ambiguous := result.FindCaseVariant("roots"); ambiguous {
		return rawjson.Object().With("roots", rawjson.Array())
	}
	roots := result.Get("roots").Items()
	for _, root := range roots {
		if !g.isForbidden(root) {
			path, _ := parseRootPath(root)
			g.history.add(path)
		}
	}
	if !slices.ContainsFunc(roots, g.isForbidden) {
		return result
	}
	g.logger.Warn("a client's root contains Sentinel's data directory or is not an absolute path, so it is hidden from tool servers; set SENTINEL_DATA_DIR to move that directory")
	return result.With("roots", rawjson.Array(slices.DeleteFunc(roots, g.isForbidden)...))
}

func (g rootGuard) isForbidden(root rawjson.Value) bool {
	path, _ := parseRootPath(root)
	_, ambiguous := root.FindCaseVariant("uri")
	// Servers differ in whether they resolve symlinks before or after "..".
	return ambiguous || !filepath.IsAbs(path) || g.cfg.ExposesDataDir(path) || g.cfg.ExposesDataDir(filepath.Clean(path))
}

// parseRootPath returns the filesystem path that a tool server may derive from root. isExact reports
// whether path is absolute and the root's URI has no host, query or fragment.
func parseRootPath(root rawjson.Value) (path string, isExact bool) {
	text, _ := root.Get("uri").Text()
	uri, err := url.Parse(text)
	if err != nil || uri.Scheme != "file" {
		return text, filepath.IsAbs(text) // some clients send a bare path, which servers accept
	}
	path = uri.Path
	isLocal := uri.Host == "" || strings.EqualFold(uri.Host, "localhost")
	if drive := strings.TrimPrefix(path, "/"); filepath.VolumeName(drive) != "" {
		path = drive
	} else if share := "//" + uri.Host + path; !isLocal && filepath.VolumeName(share) != "" {
		path, isLocal = share, true
	}
	return path, isLocal && filepath.IsAbs(path) && !strings.ContainsAny(text, "?#")
}

// rootFilteringService filters the roots that a client sends within a call.
type rootFilteringService struct {
	mcp.Service
	guard rootGuard
}

func (s rootFilteringService) Call(ctx context.Context, request mcp.Request) (rawjson.Value, error) {
	if responses := slices.Clone(request.Params.Get("inputResponses").Members()); len(responses) > 0 {
		for i := range responses {
			responses[i].Value = s.guard.filterRoots(responses[i].Value)
		}
		request.Params = request.Params.With("inputResponses", rawjson.Object(responses...))
	}
	return s.Service.Call(ctx, request)
}
