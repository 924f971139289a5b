"""Readers for what users type, shared by dist_test and fake_apiserver."""
