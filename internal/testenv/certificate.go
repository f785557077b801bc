package testenv

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// WriteCertificate writes a self-signed certificate for host, a name or an IP address, and its key to
// one file, and returns the path.
func WriteCertificate(tb testing.TB, host string) string {
	tb.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		tb.Fatal(err)
	}
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	template.Subject.CommonName = host
	if address := net.ParseIP(host); address != nil {
		template.IPAddresses = []net.IP{address}
	} else {
		template.DNSNames = []string{host}
	}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	file := filepath.Join(tb.TempDir(), "certificate.pem")
	writeErr := os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600)
	if err := errors.Join(certificateErr, keyErr, writeErr); err != nil {
		tb.Fatal(err)
	}
	return file
}

// LoadCertificate returns a TLS configuration that presents and trusts the certificate in file, a
// result of [WriteCertificate].
func LoadCertificate(tb testing.TB, file string) *tls.Config {
	tb.Helper()
	certificate, err := tls.LoadX509KeyPair(file, file)
	if err != nil {
		tb.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(certificate.Leaf)
	return &tls.Config{Certificates: []tls.Certificate{certificate}, RootCAs: roots}
}
