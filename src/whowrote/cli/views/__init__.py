"""Results as trees and tables for people."""
