// Package redisurl parses the URL of a Redis server, cluster or failover group.
package redisurl

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/sentinel/sentinel/internal/lazyregexp"
)

// Topology is how Redis is deployed, written as in a URL's scheme.
type Topology string

// The values of [Topology].
const (
	Standalone    Topology = ""
	Cluster       Topology = "+cluster"
	FailoverGroup Topology = "+sentinel"
)

var urlForms = map[Topology]string{
	Standalone:    "redis://[user:password@]host[:port][/database]",
	Cluster:       "redis+cluster://[user:password@]host[:port],host[:port]",
	FailoverGroup: "redis+sentinel://[user:password@]host[:port],host[:port]/group[/database]",
}

var (
	// url.Parse cannot read a list of hosts.
	urlPattern  = lazyregexp.New(`^(?:redis|valkey)(s?)(\+cluster|\+sentinel)?://(?:([^/?#]*)@)?([^/?#]*)(.*)$`)
	hostPattern = lazyregexp.New(`^(?:([\w.-]+)|\[([0-9a-fA-F:.]+)\])?(?::(\d+))?$`)
)

// Deployment is a parsed Redis URL.
type Deployment struct {
	Topology  Topology
	Addresses []string // of the single server, the cluster's seed nodes, or the Redis sentinels
	Group     string
	Database  int

	Credentials, SentinelCredentials Credentials
	TLS                              *tls.Config
}

// FormatName returns the deployment's name for logs and errors. For a single server, the name is its
// address.
func (d *Deployment) FormatName() string {
	switch d.Topology {
	case Cluster:
		return "cluster"
	case FailoverGroup:
		return d.Group
	default:
		return d.Addresses[0]
	}
}

// Credentials are the user and password of a server or sentinel.
type Credentials struct{ User, Password string }

// Parse parses address as a Redis URL. Its errors quote no part of address, since a password that is
// not percent-encoded can be parsed as any URL component.
func Parse(address string) (*Deployment, error) {
	parts := urlPattern.FindStringSubmatch(strings.TrimSpace(address))
	if parts == nil {
		return nil, errors.New("must start with redis://, redis+cluster:// or redis+sentinel:// (rediss for TLS), or be memory://")
	}
	d := &Deployment{Topology: Topology(parts[2])}
	if parts[1] == "s" {
		d.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	rest, err := url.Parse("//" + parts[3] + "@host" + parts[5])
	if err != nil || strings.ContainsAny(parts[5], "@#") {
		return nil, fmt.Errorf("is not a Redis URL; write %s, with any of / ? # %% @ in a password percent-encoded", urlForms[d.Topology])
	}
	d.Credentials.User = rest.User.Username()
	d.Credentials.Password, _ = rest.User.Password()
	if err := cmp.Or(d.parseHosts(parts[4]), d.parsePath(rest.Path)); err != nil {
		return nil, fmt.Errorf("%w; write %s", err, urlForms[d.Topology])
	}
	if d.Credentials.User != "" && d.Credentials.Password == "" {
		return nil, fmt.Errorf("has a user but no password (a password alone follows a colon); write %s", urlForms[d.Topology])
	}
	return d, d.parseOptions(rest.RawQuery)
}

func (d *Deployment) parseHosts(hosts string) error {
	defaultPort := "6379"
	if d.Topology == FailoverGroup {
		defaultPort = "26379"
	}
	for host := range strings.SplitSeq(hosts, ",") {
		parts := hostPattern.FindStringSubmatch(strings.TrimSpace(host))
		if parts == nil || parts[1]+parts[2] == "" {
			return errors.New("has a host that is missing or malformed")
		}
		port := cmp.Or(parts[3], defaultPort)
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return errors.New("has a port that is not from 1 to 65535")
		}
		d.Addresses = append(d.Addresses, net.JoinHostPort(parts[1]+parts[2], port))
	}
	if d.Topology == Standalone && len(d.Addresses) > 1 {
		return errors.New("has several hosts; only redis+cluster:// and redis+sentinel:// support more than one")
	}
	return nil
}

func (d *Deployment) parsePath(path string) error {
	path = strings.Trim(path, "/")
	if d.Topology == FailoverGroup {
		d.Group, path, _ = strings.Cut(path, "/")
		if d.Group == "" {
			return errors.New("has no failover group name")
		}
	}
	database, err := strconv.ParseUint(cmp.Or(path, "0"), 10, 31)
	if err != nil {
		return errors.New("has a database that is not a number")
	} else if d.Topology == Cluster && database != 0 {
		return errors.New("selects a nonzero database; Redis Cluster supports only database 0")
	}
	d.Database = int(database)
	return nil
}

func (d *Deployment) parseOptions(query string) error {
	// A plus sign in a password is literal.
	options, err := url.ParseQuery(strings.ReplaceAll(query, "+", "%2B"))
	popOption := func(name string) string {
		defer options.Del(name)
		return options.Get(name)
	}
	if d.Topology == FailoverGroup {
		d.SentinelCredentials = Credentials{popOption("sentinel_username"), popOption("sentinel_password")}
	}
	if d.TLS != nil {
		d.TLS.ServerName = popOption("tls_server_name")
		d.TLS.InsecureSkipVerify = popOption("skip_verify") == "true"
		if err := d.loadCertificates(popOption("tls_ca_file"), popOption("tls_cert_file"), popOption("tls_key_file")); err != nil {
			return err
		}
	}
	if err != nil || len(options) > 0 {
		return errors.New("has an unsupported option; rediss takes tls_ca_file, tls_cert_file, tls_key_file, " +
			"tls_server_name and skip_verify, and +sentinel takes sentinel_username and sentinel_password")
	}
	return nil
}

func (d *Deployment) loadCertificates(caFile, certFile, keyFile string) error {
	if caFile != "" {
		pem, err := os.ReadFile(caFile)
		if err != nil {
			return fmt.Errorf("has a tls_ca_file that cannot be read: %w", err)
		}
		d.TLS.RootCAs = x509.NewCertPool()
		if !d.TLS.RootCAs.AppendCertsFromPEM(pem) {
			return errors.New("has a tls_ca_file that contains no PEM certificate")
		}
	}
	if certFile != "" || keyFile != "" {
		pair, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err != nil {
			return fmt.Errorf("needs a tls_cert_file and a tls_key_file that form a key pair: %w", err)
		}
		d.TLS.Certificates = []tls.Certificate{pair}
	}
	return nil
}
