//! Arrays in the block's dynamic shared memory.

use core::arch::{asm, global_asm};
use core::marker::PhantomData;

use crate::rank::Key;

global_asm!(".extern .shared .align 16 .b8 block_memory[];");

/// An array of `T` at a fixed place in shared memory.
///
/// An access is *in order* if the launch has that memory, the index is below the array's length,
/// and a barrier parts it from other threads' accesses to that element, unless both read or both
/// are atomic.
#[derive(Clone, Copy)]
pub struct Shared<T> {
    offset: u32,
    len: u32,
    element: PhantomData<T>,
}

impl<T: Copy> Shared<T> {
    /// `len` elements from a byte offset, which is rounded up to a multiple of 16.
    pub const fn new(offset: u32, len: u32) -> Self {
        Self {
            offset: offset.next_multiple_of(16),
            len,
            element: PhantomData,
        }
    }

    /// The offset of the first byte past the array.
    pub const fn end(self) -> u32 {
        self.offset + self.len * size_of::<T>() as u32
    }

    /// `len` elements of another type that take the place of this array's, from `start` on.
    pub const fn reused<U: Copy>(self, start: u32, len: u32) -> Shared<U> {
        let other = Shared::<U>::new(self.offset + start * size_of::<T>() as u32, len);
        assert!(other.end() <= self.end());
        other
    }

    /// A generic pointer to the array. Accesses through it are slower than the methods below.
    #[inline(always)]
    pub fn pointer(self) -> *mut T {
        let start: *mut u8;
        // SAFETY: this only takes an address.
        unsafe {
            asm!("cvta.shared.u64 {}, block_memory;", out(reg64) start, options(pure, nomem, nostack))
        };
        start.wrapping_add(self.offset as usize).cast()
    }

    #[inline(always)]
    fn address(self, index: u32) -> u32 {
        let start: u32;
        // SAFETY: this only takes an address.
        unsafe {
            asm!("mov.u32 {}, block_memory;", out(reg32) start, options(pure, nomem, nostack))
        };
        start + self.offset + index * size_of::<T>() as u32
    }
}

impl<T: Element> Shared<T> {
    /// # Safety
    ///
    /// The access must be [in order](Shared), and the element written.
    #[inline(always)]
    pub unsafe fn get(self, index: u32) -> T {
        // SAFETY: the caller's promise.
        unsafe { T::load(self.address(index)) }
    }

    /// # Safety
    ///
    /// The access must be [in order](Shared).
    #[inline(always)]
    pub unsafe fn set(self, index: u32, value: T) {
        // SAFETY: the caller's promise.
        unsafe { value.store(self.address(index)) }
    }
}

/// A value that moves to or from shared memory with one instruction.
pub trait Element: Copy {
    /// # Safety
    ///
    /// The access must be [in order](Shared), and the element written.
    unsafe fn load(address: u32) -> Self;

    /// # Safety
    ///
    /// The access must be [in order](Shared).
    unsafe fn store(self, address: u32);
}

/// Gives a type its PTX suffix, its operands, and the registers that make up a value.
macro_rules! elements {
    ($($type:ty: $suffix:literal $operands:literal $class:ident [$($word:ident),*] = $value:tt;)*) => {$(
        #[allow(unused_parens, reason = "they make a pattern one token")]
        impl Element for $type {
            #[inline(always)]
            unsafe fn load(address: u32) -> Self {
                $(let $word;)*
                // SAFETY: the caller's promise.
                unsafe {
                    asm!(concat!("ld.shared.", $suffix, " ", $operands, ", [{at}];"),
                        $(out($class) $word,)* at = in(reg32) address, options(readonly, nostack));
                }
                $value
            }

            #[inline(always)]
            unsafe fn store(self, address: u32) {
                let $value = self;
                // SAFETY: the caller's promise.
                unsafe {
                    asm!(concat!("st.shared.", $suffix, " [{at}], ", $operands, ";"),
                        $(in($class) $word,)* at = in(reg32) address, options(nostack));
                }
            }
        }
    )*};
}

elements! {
    u8: "u8" "{}" reg16 [a] = a;
    u16: "u16" "{}" reg16 [a] = a;
    u32: "u32" "{}" reg32 [a] = a;
    f32: "f32" "{}" reg32 [a] = a;
    Key: "u64" "{}" reg64 [a] = (Key(a));
    [u32; 4]: "v4.u32" "{{{}, {}, {}, {}}}" reg32 [a, b, c, d] = [a, b, c, d];
    [f32; 4]: "v4.f32" "{{{}, {}, {}, {}}}" reg32 [a, b, c, d] = [a, b, c, d];
    [Key; 2]: "v2.u64" "{{{}, {}}}" reg64 [a, b] = [Key(a), Key(b)];
}

impl Shared<u32> {
    /// Adds atomically, and returns the value from before.
    ///
    /// # Safety
    ///
    /// As for [`get`](Self::get).
    #[inline(always)]
    pub unsafe fn add(self, index: u32, value: u32) -> u32 {
        let before;
        // SAFETY: the caller's promise.
        unsafe {
            asm!("atom.shared.add.u32 {}, [{}], {};",
                out(reg32) before, in(reg32) self.address(index), in(reg32) value, options(nostack));
        }
        before
    }

    /// Adds 1 atomically.
    ///
    /// # Safety
    ///
    /// As for [`get`](Self::get).
    #[inline(always)]
    pub unsafe fn increment(self, index: u32) {
        // SAFETY: the caller's promise.
        unsafe {
            asm!("red.shared.add.u32 [{}], 1;", in(reg32) self.address(index), options(nostack))
        }
    }
}
