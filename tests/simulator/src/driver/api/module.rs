//! Modules, functions and launches.

use std::ffi::{CStr, c_char, c_void};
use std::slice;
use std::sync::Arc;

use crate::driver::queue::Work;
use crate::driver::{
    Call, Driver, Function, Handle, Object, Out, Resource, bad_handle, call, card,
};
use crate::error::{Code, Result, require};
use crate::machine::Launch;
use crate::ptx::{DEFAULT_SHARED_BYTES, Program};

// Values of `CUfunction_attribute`.
const MAX_THREADS_PER_BLOCK: u32 = 0;
const SHARED_SIZE_BYTES: u32 = 1;
const MAX_DYNAMIC_SHARED_SIZE_BYTES: u32 = 8;

impl Driver {
    fn program(&mut self, text: &str) -> Result<Arc<Program>> {
        if let Some((_, program)) = self.programs.iter().find(|(known, _)| known == text) {
            return Ok(Arc::clone(program));
        }
        let program = Arc::new(Program::load(text)?);
        self.programs.push((text.to_owned(), Arc::clone(&program)));
        Ok(program)
    }

    fn function(&mut self, handle: Handle) -> Result<&mut Function> {
        match self.objects.get_mut(&handle) {
            Some(Object::Function(function)) => Ok(function),
            _ => Err(bad_handle(handle)),
        }
    }
}

fn check_compatible(program: &Program) -> Result {
    // PTX 7.0 came with CUDA 11.0, and PTX 8.0 with CUDA 12.0.
    let (major, minor) = program.version;
    let driver = card::driver_version();
    if driver < (major + 4) * 1000 + minor * 10 {
        // Drivers before 11.1 had no code for it.
        let code = if driver < 11_010 {
            Code::InvalidPtx
        } else {
            Code::UnsupportedPtxVersion
        };
        return Err(code.into());
    }
    if card::compute_capability() < program.target {
        return Err(Code::InvalidPtx.into());
    }
    Ok(())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadData(module: Out<Handle>, image: *const c_char) -> Code {
    call(Call::Use, |driver| {
        require!(!image.is_null(), InvalidValue, "a null module image");
        // SAFETY: a PTX image is a C string.
        let program = driver.program(&unsafe { CStr::from_ptr(image) }.to_string_lossy())?;
        check_compatible(&program)?;
        let functions = program.kernels.iter().map(|kernel| {
            let function = Function {
                kernel: Arc::clone(kernel),
                max_dynamic_shared_bytes: DEFAULT_SHARED_BYTES - kernel.static_shared_bytes,
            };
            let handle = driver.new_handle();
            driver.objects.insert(handle, Object::Function(function));
            handle
        });
        let functions = functions.collect();
        module.set(driver.create(Resource::Module, Object::Module(functions)))
    })
}

/// The options tune a compiler, and there is none here.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadDataEx(
    module: Out<Handle>,
    image: *const c_char,
    _count: u32,
    _options: *mut c_void,
    _values: *mut c_void,
) -> Code {
    // SAFETY: the call's contract is the same.
    unsafe { cuModuleLoadData(module, image) }
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleUnload(module: Handle) -> Code {
    call(Call::Release, |driver| {
        driver.drain();
        if let Object::Module(functions) = driver.destroy(Resource::Module, module)? {
            driver
                .objects
                .retain(|handle, _| !functions.contains(handle));
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleGetFunction(
    function: Out<Handle>,
    module: Handle,
    name: *const c_char,
) -> Code {
    call(Call::Use, |driver| {
        require!(!name.is_null(), InvalidValue, "a null kernel name");
        // SAFETY: the name is a C string.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
        let Some(Object::Module(functions)) = driver.objects.get(&module) else {
            return Err(bad_handle(module));
        };
        let found = functions.iter().find(|handle| {
            matches!(&driver.objects[handle], Object::Function(f) if f.kernel.name == name)
        });
        function.set(*found.ok_or_else(|| Code::NotFound.because(format!("no kernel {name}")))?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuFuncGetAttribute(value: Out<u32>, attribute: u32, function: Handle) -> Code {
    call(Call::Use, |driver| {
        let function = driver.function(function)?;
        value.set(match attribute {
            MAX_THREADS_PER_BLOCK => function.max_threads(),
            SHARED_SIZE_BYTES => function.kernel.static_shared_bytes as u32,
            MAX_DYNAMIC_SHARED_SIZE_BYTES => function.max_dynamic_shared_bytes as u32,
            _ => return Err(Code::NotSupported.because(format!("no attribute {attribute}"))),
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuFuncSetAttribute(function: Handle, attribute: u32, value: u32) -> Code {
    call(Call::Use, |driver| {
        let function = driver.function(function)?;
        let settable = attribute == MAX_DYNAMIC_SHARED_SIZE_BYTES;
        require!(
            settable,
            NotSupported,
            "attribute {attribute} cannot be set"
        );
        let total = function.kernel.static_shared_bytes + u64::from(value);
        require!(
            total <= card::MAX_SHARED_BYTES,
            InvalidValue,
            "{total} bytes of shared memory"
        );
        function.max_dynamic_shared_bytes = value.into();
        Ok(())
    })
}

impl Function {
    fn max_threads(&self) -> u32 {
        self.kernel
            .max_threads
            .unwrap_or(u32::MAX)
            .min(card::MAX_THREADS)
    }

    fn check_limits(&self, grid: [u32; 3], block: [u32; 3], shared_bytes: u32) -> Result {
        let within =
            |size: [u32; 3], limit: [u32; 3]| (0..3).all(|i| (1..=limit[i]).contains(&size[i]));
        require!(
            within(grid, card::MAX_GRID),
            InvalidValue,
            "the grid {grid:?} is past the limits"
        );
        require!(
            within(block, card::MAX_BLOCK)
                && block.iter().product::<u32>() <= self.max_threads()
                && self
                    .kernel
                    .required_block
                    .is_none_or(|required| required == block),
            InvalidValue,
            "the block {block:?} is past the limits"
        );
        require!(
            u64::from(shared_bytes) <= self.max_dynamic_shared_bytes,
            InvalidValue,
            "{shared_bytes} bytes of dynamic shared memory are past the limits"
        );
        Ok(())
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernel(
    handle: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    dynamic_shared_bytes: u32,
    stream: Handle,
    arguments: *const *const u8,
    extra: *const c_void,
) -> Code {
    call(Call::Launch, |driver| {
        let stream = driver.stream(stream)?;
        let function = driver.function(handle)?;
        let kernel = Arc::clone(&function.kernel);
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        let limits = function.check_limits(grid, block, dynamic_shared_bytes);
        limits.map_err(|error| error.at(format!("kernel {}", kernel.name)))?;
        require!(
            extra.is_null(),
            NotSupported,
            "arguments in `extra` are not supported"
        );
        require!(
            !arguments.is_null() || kernel.parameters.is_empty(),
            InvalidValue,
            "no arguments"
        );

        let mut parameters = Vec::new();
        for (index, place) in kernel.parameters.iter().enumerate() {
            parameters.resize(place.start, 0);
            // SAFETY: the caller gives a pointer to each argument that the kernel declares.
            parameters.extend(unsafe { slice::from_raw_parts(*arguments.add(index), place.len()) });
        }
        let launch = Launch {
            kernel,
            grid,
            block,
            dynamic_shared_bytes,
            parameters,
        };
        driver.thread().calls.launches += 1;
        driver.submit(stream, Work::Kernel(Arc::new(launch), handle))
    })
}
