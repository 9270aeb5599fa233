//! The arithmetic that the CPU and GPU back ends share, and the device kernels.
#![no_std]
