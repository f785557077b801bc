package schemas

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/sentinel/sentinel/internal/testenv"
)

const modulePath = "github.com/sentinel/sentinel/"

// sectionPages maps a key to the page that documents the keys below it, if that is not its own page.
var sectionPages = map[string]string{
	"app":      "limiter-configuration.md",
	"policies": "limiter-configuration.md",
	"proxy":    "reverse-proxy.md",
	"envoy":    "envoy.md",
	"servers":  "tool-servers.md",
}

var (
	keyTableHeader = regexp.MustCompile(`^\| (Key|[A-Z][a-z-]+ key)`)
	markdownLink   = regexp.MustCompile(`\[([^\]]+)\]\([^)]+\)`)
)

// findDescription returns the last cell of the first row for key in the tables of keys in page, or "".
func findDescription(tb testing.TB, page, key string) string {
	isKeyTable := false
	for line := range strings.Lines(readFile(tb, testenv.GetRepositoryPath("docs", page))) {
		isKeyTable = keyTableHeader.MatchString(line) || isKeyTable && strings.HasPrefix(line, "|")
		cells := strings.Split(strings.Trim(line, "| \n"), " | ")
		if isKeyTable && strings.Contains(cells[0], "`"+key+"`") {
			return markdownLink.ReplaceAllString(strings.Trim(cells[len(cells)-1], "| "), "$1")
		}
	}
	return ""
}

// listConstants returns the values of the string constants that are declared with stringType.
func listConstants(tb testing.TB, stringType reflect.Type) (values []string) {
	directory, isOwnType := strings.CutPrefix(stringType.PkgPath(), modulePath)
	if !isOwnType {
		return nil
	}
	files, err := filepath.Glob(testenv.GetRepositoryPath(directory, "*.go"))
	if err != nil {
		tb.Fatal(err)
	}
	declaration := regexp.MustCompile(`(?m)^(?:\t|const )\w+ +` + stringType.Name() + ` += "(.+?)"`)
	for _, file := range files {
		if strings.HasSuffix(file, "_test.go") {
			continue
		}
		for _, match := range declaration.FindAllStringSubmatch(readFile(tb, file), -1) {
			values = append(values, match[1])
		}
	}
	return values
}

func readFile(tb testing.TB, path string) string {
	content, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	return string(content)
}
