<?xml version="1.0" encoding="UTF-8"?>
<!-- HDF5 is missing because shared-mime-info has it, as application/x-hdf. -->
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-quantscope-project">
    <comment>Quantscope project</comment>
    <sub-class-of type="application/json"/>
    <glob pattern="*.quantscope"/>
  </mime-type>
  <mime-type type="application/x-safetensors">
    <comment>safetensors weights</comment>
    <glob pattern="*.safetensors"/>
  </mime-type>
  <mime-type type="application/x-gguf">
    <comment>GGUF model</comment>
    <magic><match type="string" offset="0" value="GGUF"/></magic>
    <glob pattern="*.gguf"/>
  </mime-type>
  <mime-type type="application/x-pytorch">
    <comment>PyTorch checkpoint</comment>
    <glob pattern="*.pt"/>
    <glob pattern="*.pth"/>
    <glob pattern="*.ckpt"/>
  </mime-type>
  <mime-type type="application/x-onnx">
    <comment>ONNX model</comment>
    <glob pattern="*.onnx"/>
  </mime-type>
  <mime-type type="application/x-keras">
    <comment>Keras model</comment>
    <sub-class-of type="application/zip"/>
    <glob pattern="*.keras"/>
  </mime-type>
  <mime-type type="application/x-uni-quant">
    <comment>Uni-Quant model</comment>
    <sub-class-of type="application/zip"/>
    <glob pattern="*.uniq"/>
  </mime-type>
  <mime-type type="application/x-numpy">
    <comment>NumPy array</comment>
    <magic><match type="string" offset="0" value="\x93NUMPY"/></magic>
    <glob pattern="*.npy"/>
  </mime-type>
  <mime-type type="application/x-numpy-archive">
    <comment>NumPy arrays</comment>
    <sub-class-of type="application/zip"/>
    <glob pattern="*.npz"/>
  </mime-type>
  <mime-type type="application/x-ubjson">
    <comment>Binary JSON, as of an XGBoost model</comment>
    <glob pattern="*.ubj"/>
  </mime-type>
</mime-info>
