package envoy

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sentinel/sentinel/internal/config/envoyservice"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// LoadRules reads every file in cfg.ConfigDirectory and its subdirectories. The error lists every
// problem, with its file, line and key.
func LoadRules(cfg *envoyservice.Config) (*Rules, error) {
	files, err := ListRuleFiles(cfg)
	if err != nil {
		return nil, fmt.Errorf("envoy.config_directory: %w", err)
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("envoy.config_directory: %s contains no files", cfg.ConfigDirectory)
	}
	loader := ruleLoader{rules: &Rules{domains: map[string]*node{}}, mergeDomains: cfg.MergeDomains, fileByDomain: map[string]string{}}
	for _, file := range files {
		err = errors.Join(err, loader.loadFile(file))
	}
	if err != nil {
		return nil, err
	}
	return loader.rules, nil
}

// ListRuleFiles returns the files that [LoadRules] reads.
func ListRuleFiles(cfg *envoyservice.Config) ([]string, error) {
	return listFiles(cfg.ConfigDirectory, nil)
}

// listFiles returns the regular files below path in lexical order, following symbolic links. It skips
// names that begin with a dot, under which a Kubernetes volume keeps a second path to each file.
// ancestors are the directories that are being listed.
func listFiles(path string, ancestors []os.FileInfo) ([]string, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.Mode().IsRegular() && len(ancestors) > 0:
		return []string{path}, nil
	case !info.IsDir():
		return nil, fmt.Errorf("%s is not a directory", path)
	case slices.ContainsFunc(ancestors, func(ancestor os.FileInfo) bool { return os.SameFile(ancestor, info) }):
		return nil, fmt.Errorf("%s is a symbolic link to a directory that contains it", path)
	}
	children, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, child := range children {
		if strings.HasPrefix(child.Name(), ".") {
			continue
		}
		childFiles, err := listFiles(filepath.Join(path, child.Name()), append(ancestors, info))
		if err != nil {
			return nil, err
		}
		files = append(files, childFiles...)
	}
	return files, nil
}

type ruleLoader struct {
	rules        *Rules
	mergeDomains bool
	fileByDomain map[string]string
}

func (l *ruleLoader) loadFile(path string) error {
	root, err := strictdecode.ReadFile(path)
	if err != nil {
		return err
	}
	var file domainFile
	root.Decode(&file)
	domain := string(file.Domain)
	switch otherFile := l.fileByDomain[domain]; {
	case otherFile == "":
		l.fileByDomain[domain], l.rules.domains[domain] = path, &node{}
	case !l.mergeDomains && domain != "":
		root.At("domain").Errorf("is also defined in %s; rename one, or set envoy.merge_domains", otherFile)
		return root.Err()
	}
	if domain == "" {
		root.At("domain").Errorf("is required")
	}
	l.addChildren(root.At("descriptors"), l.rules.domains[domain], nil, file.Descriptors)
	return root.Err()
}

// addChildren adds items, which were decoded from at, to parent. parentPath leads from the domain to parent.
func (l *ruleLoader) addChildren(at strictdecode.Value, parent *node, parentPath []*node, items []descriptorItem) {
	if parent.children == nil && len(items) > 0 {
		parent.children, parent.wildcards = map[entry]*node{}, map[string][]*node{}
	}
	for i, item := range items {
		at := at.Index(i)
		child := &node{
			entry:         entry{string(item.Key), string(item.Value)},
			sharesCounter: bool(item.ShareThreshold), hasValueInMetrics: bool(item.ValueToMetric),
		}
		switch {
		case child.key == "":
			at.At("key").Errorf("is required")
		case strings.Contains(child.key, "*"):
			at.At("key").Errorf("contains *; only a value can have a wildcard")
		case parent.children[child.entry] != nil:
			at.Errorf("has the same key and value as an earlier descriptor; keep one")
		}
		parent.children[child.entry] = child
		if strings.Contains(child.value, "*") {
			child.literals = strings.Split(child.value, "*")
			parent.wildcards[child.key] = append(parent.wildcards[child.key], child)
		} else if child.sharesCounter {
			at.At("share_threshold").Errorf("requires a value that contains *")
		}
		path := append(slices.Clip(parentPath), child)
		if item.RateLimit != nil {
			child.rule = item.newRule(at.At("rate_limit"), path)
			l.rules.limitCount++
		}
		l.addChildren(at.At("descriptors"), child, path, item.Descriptors)
	}
}

// newRule returns the rule of item, and records problems on at, the node of its rate_limit.
func (item *descriptorItem) newRule(at strictdecode.Value, path []*node) *rule {
	source := item.RateLimit
	unit := parseUnit(source.Unit)
	r := &rule{
		window: getWindow(unit), path: path, metadata: item.Metadata.Struct,
		isShadow: bool(item.ShadowMode), isQuota: bool(item.QuotaMode), hasDetailedMetric: bool(item.DetailedMetric),
	}
	r.label = r.formatLabel(nil)
	switch {
	case bool(source.Unlimited) && r.window != 0:
		at.At("unit").Errorf("does not apply to an unlimited rate_limit; remove it")
	case bool(source.Unlimited):
	case r.window == 0:
		at.At("unit").Errorf("must be second, minute, hour, day, week, month or year")
	case source.RequestsPerUnit < 0 || source.RequestsPerUnit > math.MaxUint32:
		at.At("requests_per_unit").Errorf("must be from 0 to %d", uint32(math.MaxUint32))
	default:
		r.limit = &rateLimit{Name: string(source.Name), RequestsPerUnit: uint32(source.RequestsPerUnit), Unit: unit}
	}
	for i, replaced := range source.Replaces {
		switch at := at.At("replaces").Index(i).At("name"); replaced.Name {
		case "":
			at.Errorf("is required")
		case source.Name:
			at.Errorf("is the name of this rate_limit, which cannot replace itself")
		}
		r.replaces = append(r.replaces, string(replaced.Name))
	}
	return r
}
