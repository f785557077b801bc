package redisstore

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/sentinel/sentinel/internal/lazyregexp"
)

// configError is a permanent error in the URL or in the configuration of the server.
type configError string

func (e configError) Error() string { return string(e) }

const (
	errEvicts configError = "this Redis may evict keys, which would reset quotas; " +
		"set its maxmemory-policy to noeviction, or use a dedicated Redis"
	errIsCluster    configError = "this Redis is a node of a cluster; start the URL with redis+cluster://"
	errIsSentinel   configError = "this is a Redis Sentinel; write redis+sentinel://host:port/group"
	errNotCluster   configError = "this Redis is not a node of a cluster; start the URL with redis://"
	errNotSentinel  configError = "this is not a Redis Sentinel; list the sentinels in the URL, or start it with redis://"
	errNoSuchGroup  configError = "the sentinels monitor no primary with the group name in the URL; SENTINEL MASTERS lists the names"
	errSentinelAuth configError = "the sentinels reject the URL's sentinel_username or sentinel_password"
)

var errReplica = errors.New("READONLY: the server's role is replica")

// asPermanentError returns err annotated with its cause if err is not retryable, and otherwise nil.
func asPermanentError(err error) error {
	_, isConfigError := errors.AsType[configError](err)
	_, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case isConfigError:
		return err
	case isUntrusted:
		return fmt.Errorf("the certificate is not trusted; see the URL's options tls_ca_file and tls_server_name: %w", err)
	case redis.IsAuthError(err):
		return fmt.Errorf("the Redis server rejected the user name or password: %w", err)
	case redis.HasErrorPrefix(err, "DB index"):
		return fmt.Errorf("the Redis server rejected the database number: %w", err)
	}
	return nil
}

// selectError returns the first permanent error in errs, or else the first non-nil error, so that a
// transient error does not mask a permanent error.
func selectError(errs []error) error {
	if i := slices.IndexFunc(errs, func(err error) bool { return asPermanentError(err) != nil }); i >= 0 {
		return errs[i]
	}
	return cmp.Or(errs...)
}

// replyCause describes a kind of error reply. Its pattern is not anchored, because some
// versions of Redis add a prefix to an error that occurs in a script.
type replyCause struct {
	pattern     *lazyregexp.Regexp
	cause, hint string
}

var replyCauses = []replyCause{
	{lazyregexp.New(`\bOOM `), "Redis is out of memory", "raise maxmemory"},
	{lazyregexp.New(`\bREADONLY\b`), "Redis is a read-only replica", "point the URL at the primary"},
	{lazyregexp.New(`\bMISCONF `), "Redis cannot persist to disk", "see its log"},
	{lazyregexp.New(`\bNOREPLICAS `), "Redis has too few replicas to accept writes", "see min-replicas-to-write"},
	{lazyregexp.New(`\bLOADING `), "Redis is loading its data", "retry later"},
	{lazyregexp.New(`\bCLUSTERDOWN `), "the Redis cluster is down", "see CLUSTER INFO"},
	{
		lazyregexp.New(`\bNOPERM |ACL failure|The user executing the script can't`), "the Redis ACL denies a command or a key",
		"the user needs ~sentinel:* +evalsha +eval +time +get +mget +exists +set +setrange +pttl +pexpire",
	},
	{lazyregexp.New(`(?i)unknown (redis |valkey )?command`), "a required Redis command is disabled", "see rename-command"},
}

func findReplyCause(err error) replyCause {
	for _, candidate := range replyCauses {
		if err != nil && candidate.pattern.MatchString(err.Error()) {
			return candidate
		}
	}
	return replyCause{}
}

// DescribeCause returns a fixed phrase for the kind of error reply in err, or "" if the
// kind is unknown. The phrase contains no address, user or key.
func DescribeCause(err error) string { return findReplyCause(err).cause }

var (
	scriptLinePattern  = lazyregexp.New(`user_script:(\d+)`)
	commandCallPattern = lazyregexp.New(`\bcall\('([A-Z]+)'`)
)

// explainError adds the cause and a hint to an error reply. It also names the command that
// failed in the script, for which Redis 7.0 gives only a line number.
func explainError(err error) error {
	found := findReplyCause(err)
	if found.cause == "" {
		return err
	}
	if match := scriptLinePattern.FindStringSubmatch(err.Error()); match != nil {
		lines := strings.Split(getScriptSource(), "\n")
		lineNumber, _ := strconv.Atoi(match[1])
		if call := commandCallPattern.FindStringSubmatch(lines[min(max(lineNumber, 1), len(lines))-1]); call != nil {
			err = fmt.Errorf("command %s: %w", call[1], err)
		}
	}
	return fmt.Errorf("%s (%s): %w", found.cause, found.hint, err)
}
